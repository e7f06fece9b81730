import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Utils;

/**
 * The clients of a migration, which are made once and never reconfigured. traffic.py has the line
 * protocol, and judges what they print. Any error ends the process.
 *
 * <p>The arguments are a file of client settings and the topics: events, table, copies and held.
 */
public final class Traffic {
    private static final int PARTITIONS = 3, BURST = 6, KEYS = 11, DELETE_EVERY = 7, ABORT_EVERY = 4;
    private static final int PATIENCE_MS = 600_000;
    private static final long WRITE_INTERVAL_MS = 300, READ_INTERVAL_MS = 700;
    private static final long REST_MAX_MS = 3000;

    private static Map<String, String> shared;
    private static String events, table, copies, held;
    private static volatile boolean isWriting = true;

    public static void main(String[] args) throws Exception {
        Thread.setDefaultUncaughtExceptionHandler((thread, failure) -> fail(failure));
        shared = Utils.propsToStringMap(Utils.loadProps(args[0]));
        events = args[1];
        table = args[2];
        copies = args[3];
        held = args[4];

        start(Traffic::write);
        start(Traffic::copy);
        for (String protocol : List.of("classic", "classic", "consumer", "consumer")) {
            start(() -> read(protocol));
        }
        obey();
    }

    private static void fail(Throwable failure) {
        failure.printStackTrace();
        Runtime.getRuntime().halt(1);
    }

    private static void start(Runnable job) {
        var thread = new Thread(job);
        thread.setDaemon(true);
        thread.start();
    }

    private static void say(String kind, String source, ConsumerRecord<String, String> record) {
        System.out.println("%s %s %d %d %s %s".formatted(
                kind, source, record.partition(), record.offset(), record.key(), record.value()));
    }

    private static KafkaProducer<String, String> producer(String transactionalId) {
        var settings = new HashMap<String, Object>(shared);
        settings.put("delivery.timeout.ms", PATIENCE_MS);
        settings.put("max.block.ms", PATIENCE_MS);
        if (transactionalId != null) {
            settings.put("transactional.id", transactionalId);
            settings.put("transaction.timeout.ms", PATIENCE_MS);
        }
        var text = new StringSerializer();
        var producer = new KafkaProducer<>(settings, text, text);
        if (transactionalId != null) producer.initTransactions();
        return producer;
    }

    private static KafkaConsumer<String, String> consumer(String group, String protocol) {
        var settings = new HashMap<String, Object>(shared);
        settings.put("group.id", group);
        settings.put("group.protocol", protocol);
        settings.put("enable.auto.commit", false);
        settings.put("auto.offset.reset", "earliest");
        settings.put("isolation.level", "read_committed");
        settings.put("default.api.timeout.ms", PATIENCE_MS);
        settings.put("max.poll.interval.ms", PATIENCE_MS);
        settings.put("fetch.max.wait.ms", 2000);
        settings.put("max.poll.records", 10_000);
        if (protocol.equals("classic")) settings.put("session.timeout.ms", PATIENCE_MS);
        return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    private static void send(
            KafkaProducer<String, String> producer, ProducerRecord<String, String> record) {
        producer.send(record, (where, failure) -> {
            if (failure != null) fail(failure);
            String topic = where.topic();
            say("acked", topic, new ConsumerRecord<>(
                    topic, where.partition(), where.offset(), record.key(), record.value()));
        });
    }

    /** Longer after a slow round, so that on a busy machine the brokers have time to start. */
    private static void rest(long intervalMs, long beganMs) {
        long tookMs = System.currentTimeMillis() - beganMs;
        Utils.sleep(Math.min(Math.max(intervalMs, 3 * tookMs), REST_MAX_MS));
    }

    private static void write() {
        var producer = producer(null);
        for (int number = 0; isWriting; number++) {
            long beganMs = System.currentTimeMillis();
            String value = String.valueOf(number);
            int key = number % KEYS;
            send(producer, new ProducerRecord<>(events, number % PARTITIONS, "event", value));
            if (number % DELETE_EVERY == 0) value = null;
            send(producer, new ProducerRecord<>(table, key % PARTITIONS, "key" + key, value));
            if (number % BURST != 0) continue;
            producer.flush();
            rest(WRITE_INTERVAL_MS, beganMs);
        }
        producer.flush();
        System.out.println("done hush");
    }

    /** False if the member has yet to hear of its group's new epoch. */
    private static boolean commit(
            KafkaConsumer<String, String> consumer, Map<TopicPartition, OffsetAndMetadata> read) {
        try {
            if (!read.isEmpty()) consumer.commitSync(read);
        } catch (RebalanceInProgressException | CommitFailedException stale) {
            return false;
        }
        read.clear();
        return true;
    }

    /** A member that commits before it gives a partition up, and must never just lose one. */
    private static void read(String protocol) {
        var consumer = consumer("app-" + protocol, protocol);
        var read = new HashMap<TopicPartition, OffsetAndMetadata>();
        consumer.subscribe(List.of(events), new ConsumerRebalanceListener() {
            @Override
            public void onPartitionsAssigned(Collection<TopicPartition> partitions) {}

            @Override
            public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
                while (!commit(consumer, read)) Utils.sleep(READ_INTERVAL_MS);
            }

            @Override
            public void onPartitionsLost(Collection<TopicPartition> partitions) {
                fail(new IllegalStateException("a " + protocol + " member lost " + partitions));
            }
        });
        while (true) {
            for (var record : consumer.poll(Duration.ofSeconds(1))) {
                say("read", protocol, record);
                var partition = new TopicPartition(events, record.partition());
                read.put(partition, new OffsetAndMetadata(record.offset() + 1));
            }
            long beganMs = System.currentTimeMillis();
            commit(consumer, read);
            rest(READ_INTERVAL_MS, beganMs);
        }
    }

    /** After an abort it goes on from what the group's coordinator says has been committed. */
    private static void copy() {
        var producer = producer("app-pipeline");
        var consumer = consumer("app-pipeline", "classic");
        consumer.subscribe(List.of(events));
        for (long number = 1, beganMs; ; rest(READ_INTERVAL_MS, beganMs)) {
            var records = consumer.poll(Duration.ofSeconds(1));
            beganMs = System.currentTimeMillis();
            if (records.isEmpty()) continue;
            producer.beginTransaction();
            for (var record : records) {
                producer.send(new ProducerRecord<>(
                        copies, record.partition(), record.key(), record.value()));
            }
            producer.sendOffsetsToTransaction(records.nextOffsets(), consumer.groupMetadata());
            producer.flush();
            if (number++ % ABORT_EVERY != 0) {
                producer.commitTransaction();
                for (var record : records) say("copied", "pipeline", record);
                continue;
            }
            producer.abortTransaction();
            consumer.committed(consumer.assignment()).forEach(
                    (partition, at) -> consumer.seek(partition, at == null ? 0 : at.offset()));
        }
    }

    @SuppressWarnings("removal") // Nothing else commits offsets for a group without members.
    private static void obey() throws Exception {
        var holder = producer("app-holder");
        var reader = consumer("app-parked", "classic");
        var parked = new TopicPartition(events, 0);
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            switch (words[0]) {
                case "begin" -> {
                    holder.beginTransaction();
                    for (int i = 0; i < PARTITIONS; i++) {
                        holder.send(new ProducerRecord<>(held, i, "turn", words[1])).get();
                    }
                    holder.sendOffsetsToTransaction(
                            Map.of(parked, new OffsetAndMetadata(Long.parseLong(words[1]))),
                            new ConsumerGroupMetadata("app-parked"));
                }
                case "commit" -> holder.commitTransaction();
                case "abort" -> holder.abortTransaction();
                case "parked" -> System.out.println(
                        "parked " + reader.committed(Set.of(parked)).get(parked).offset());
                case "list" -> list(reader, words[1]);
                case "hush" -> {
                    isWriting = false;
                    continue;
                }
                default -> throw new IllegalArgumentException(line);
            }
            System.out.println("done " + words[0]);
        }
    }

    private static void list(KafkaConsumer<String, String> reader, String topic) {
        var partitions = reader.partitionsFor(topic).stream()
                .map(each -> new TopicPartition(topic, each.partition()))
                .toList();
        reader.assign(partitions);
        reader.seekToBeginning(partitions);
        var ends = reader.endOffsets(partitions);
        while (partitions.stream().anyMatch(each -> reader.position(each) < ends.get(each))) {
            for (var record : reader.poll(Duration.ofSeconds(1))) {
                say("stored", topic, record);
            }
        }
    }
}
