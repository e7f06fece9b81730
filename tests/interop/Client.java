import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Drives Kafka's Java client, with its default settings, on partition 0 of some topics.
 *
 * <pre>
 * write BOOTSTRAP TOPIC=CODEC...   sends each line of stdin to every topic
 * read BOOTSTRAP TOPIC...          prints "TOPIC OFFSET VALUE" for every record
 * </pre>
 */
public final class Client {
    public static void main(String[] args) throws Exception {
        List<String> topics = List.of(args).subList(2, args.length);
        switch (args[0]) {
            case "write" -> write(args[1], topics);
            case "read" -> read(args[1], topics);
            default -> throw new IllegalArgumentException("unknown command " + args[0]);
        }
    }

    private static void write(String bootstrap, List<String> targets) throws Exception {
        var producers = new HashMap<String, KafkaProducer<String, String>>();
        for (String target : targets) {
            String[] parts = target.split("=");
            Map<String, Object> settings =
                    Map.of("bootstrap.servers", bootstrap, "compression.type", parts[1]);
            var text = new StringSerializer();
            producers.put(parts[0], new KafkaProducer<>(settings, text, text));
        }

        var failure = new AtomicReference<Exception>();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        input.lines().forEach(line -> producers.forEach((topic, producer) -> producer.send(
                new ProducerRecord<>(topic, 0, null, line),
                (metadata, error) -> failure.compareAndSet(null, error))));
        producers.values().forEach(KafkaProducer::close);
        if (failure.get() != null) throw failure.get();
    }

    private static void read(String bootstrap, List<String> topics) {
        Map<String, Object> settings =
                Map.of("bootstrap.servers", bootstrap, "auto.offset.reset", "none");
        var partitions = topics.stream().map(topic -> new TopicPartition(topic, 0)).toList();
        var text = new StringDeserializer();
        try (var consumer = new KafkaConsumer<>(settings, text, text)) {
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(each -> consumer.position(each) < ends.get(each))) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    System.out.println(record.topic() + " " + record.offset() + " " + record.value());
                }
            }
        }
    }
}
