import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Utils;

/** A group member on Kafka's Java client. ../README.md has the line protocol. */
public final class Member implements ConsumerRebalanceListener {
    public static void main(String[] args) {
        String bootstrap = args[1], topic = args[2];
        var input = CompletableFuture.runAsync(() -> produce(bootstrap, topic));

        var settings = new HashMap<String, Object>(Map.of(
                "bootstrap.servers", bootstrap,
                "group.id", args[3],
                "group.protocol", args[0],
                "auto.offset.reset", "earliest",
                "auto.commit.interval.ms", 200));
        settings.putAll(security());
        if (args[0].equals("classic")) settings.put("heartbeat.interval.ms", 500);
        var text = new StringDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, text, text)) {
            consumer.subscribe(List.of(topic), new Member());
            while (!input.isDone()) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    System.out.println(
                            "read " + record.partition() + " " + record.offset() + " " + record.value());
                }
            }
        }
        input.join();
    }

    private static Map<String, String> security() {
        String path = System.getenv("MEMBER_PROPERTIES");
        try {
            return path == null ? Map.of() : Utils.propsToStringMap(Utils.loadProps(path));
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    private static void produce(String bootstrap, String topic) {
        var text = new StringSerializer();
        var settings = new HashMap<String, Object>(security());
        settings.put("bootstrap.servers", bootstrap);
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var producer = new KafkaProducer<>(settings, text, text)) {
            input.lines().map(line -> line.split(" ")).forEach(words -> producer.send(
                    new ProducerRecord<>(topic, Integer.valueOf(words[0]), null, words[1])));
        }
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        partitions.forEach(each -> System.out.println("assigned " + each.partition()));
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        partitions.forEach(each -> System.out.println("revoked " + each.partition()));
    }
}
