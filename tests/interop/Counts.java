import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;

/**
 * Counts records by key, exactly once, and writes every count. The arguments are BOOTSTRAP INPUT
 * OUTPUT DIRECTORY. The records pass through a repartition topic and a store with a changelog.
 */
public final class Counts {
    public static void main(String[] args) {
        var builder = new StreamsBuilder();
        builder.<String, String>stream(args[1])
                .groupBy((key, value) -> key)
                .count()
                .toStream()
                .mapValues(count -> count.toString())
                .to(args[2]);

        var settings = new Properties();
        settings.put("application.id", "counts");
        settings.put("bootstrap.servers", args[0]);
        settings.put("state.dir", args[3]);
        settings.put("processing.guarantee", StreamsConfig.EXACTLY_ONCE_V2);
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        settings.put("statestore.cache.max.bytes", 0);
        settings.put("producer.transaction.timeout.ms", 60000);

        var streams = new KafkaStreams(builder.build(), settings);
        streams.setStateListener((state, previous) -> {
            if (state == KafkaStreams.State.PENDING_ERROR) Runtime.getRuntime().halt(1);
        });
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }
}
