import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.stream.Collectors;
import java.util.stream.Stream;

import org.apache.kafka.clients.consumer.CloseOptions;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** The Java client's part of the workload. It works until its input ends, and prints what java_test.go records. */
public final class Workload {
    private static final List<String> TOPICS = List.of("quorum", "object", "compacted");
    private static final int PARTITIONS = 4;
    private static final int KEYS = 200;

    private static volatile boolean working = true;

    private final String brokers;
    private final String name;
    private final Random luck = new Random();
    private int sent;
    private int transaction; // They count down, since franz-go's count up.

    private Workload(String brokers, String name) {
        this.brokers = brokers;
        this.name = name;
    }

    /**
     * The arguments are the brokers, and then "write" and two producers' names, or "read" and the names of a classic
     * and a KIP-848 member in turn. The groups are named after their first members.
     */
    public static void main(String[] args) throws IOException, InterruptedException {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        var threads = new ArrayList<Thread>();
        if (args[1].equals("write")) {
            threads.add(repeat(new Workload(args[0], args[2])::produce));
            threads.add(repeat(new Workload(args[0], args[3])::transact));
        } else {
            for (int i = 2; i < args.length; i += 2) {
                var classic = new Workload(args[0], args[i]);
                var modern = new Workload(args[0], args[i + 1]);
                threads.add(repeat(() -> classic.consume(args[2], Map.of("session.timeout.ms", 6000, "heartbeat.interval.ms", 500))));
                threads.add(repeat(() -> modern.consume(args[3], Map.of("group.protocol", "consumer"))));
            }
        }
        System.in.readAllBytes();
        working = false;
        for (Thread thread : threads) {
            thread.join();
        }
    }

    private static Thread repeat(Runnable life) {
        var thread = new Thread(() -> {
            while (rest(100)) {
                life.run();
            }
        });
        thread.start();
        return thread;
    }

    private static boolean rest(long millis) {
        try {
            Thread.sleep(millis);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
        return working;
    }

    private void tell(String event, Object... fields) {
        System.out.println(event + "\t" + name + Stream.of(fields).map(field -> "\t" + field).collect(Collectors.joining()));
    }

    private static String describe(Throwable error) {
        return (error.getCause() == null ? error.toString() : describe(error.getCause()) + " in " + error).replace('\n', ' ');
    }

    private Map<String, Object> settings(Map<String, Object> more) {
        var settings = new HashMap<>(more);
        settings.putAll(Map.of("bootstrap.servers", brokers, "client.id", name, "request.timeout.ms", 3000));
        return settings;
    }

    private KafkaProducer<String, String> newProducer(Map<String, Object> more) {
        return new KafkaProducer<>(settings(more), new StringSerializer(), new StringSerializer());
    }

    private void send(KafkaProducer<String, String> producer, AtomicBoolean failed) {
        int number = ++sent;
        var record = new ProducerRecord<>(TOPICS.get(luck.nextInt(TOPICS.size())), luck.nextInt(PARTITIONS),
            String.valueOf(luck.nextInt(KEYS)), (name + "/" + number + " ").repeat(1 + number * 7 % 61));
        tell("sent", number, record.topic(), record.partition(), record.key(), transaction, System.nanoTime());
        producer.send(record, (stored, error) -> {
            if (error == null) {
                tell("acknowledged", number, stored.offset(), System.nanoTime());
            } else if (!failed.getAndSet(true)) {
                tell(transaction == 0 ? "failed" : "ended", describe(error));
            }
        });
    }

    /** Waits for all partitions now and then, so that one that is stuck stops it altogether. */
    private void produce() {
        try (var producer = newProducer(Map.of("delivery.timeout.ms", 600_000))) {
            for (int i = 1; i < 1000 && rest(50); i++) {
                for (int n = luck.nextInt(8); n >= 0; n--) {
                    send(producer, new AtomicBoolean());
                }
                if (i % 40 == 0) {
                    producer.flush();
                }
            }
        }
    }

    /** Is one producer's life, which ends at its first error. */
    private void transact() {
        var producer = newProducer(Map.of(
            "transactional.id", name, "transaction.timeout.ms", 10_000, "delivery.timeout.ms", 10_000, "max.block.ms", 10_000));
        try {
            producer.initTransactions();
            for (var failed = new AtomicBoolean(); rest(50);) {
                int size = 1 + luck.nextInt(8);
                tell("aborted", --transaction, System.nanoTime());
                producer.beginTransaction();
                for (int i = 0; i < size; i++) {
                    send(producer, failed);
                }
                producer.flush();
                if (failed.get()) {
                    return;
                } else if (luck.nextInt(5) == 0) {
                    producer.abortTransaction();
                } else {
                    Object identity = field(field(producer, "transactionManager"), "producerIdAndEpoch");
                    tell("committing", transaction, field(identity, "producerId"), field(identity, "epoch"));
                    producer.commitTransaction();
                    tell("committed", transaction, size, System.nanoTime());
                }
            }
        } catch (KafkaException e) {
            tell("ended", describe(e));
        } finally {
            producer.close(Duration.ZERO);
        }
    }

    /** Reads a private field. A recovery names a transaction by its producer id and epoch, which the client does not tell. */
    private static Object field(Object owner, String name) {
        try {
            var field = owner.getClass().getDeclaredField(name);
            field.setAccessible(true);
            return field.get(owner);
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
    }

    /** Is one member's life. It commits all that it reads before it polls again. */
    private void consume(String group, Map<String, Object> protocol) {
        var settings = settings(protocol);
        settings.putAll(Map.of("group.id", group, "enable.auto.commit", false, "auto.offset.reset", "earliest",
            "isolation.level", "read_committed", "max.poll.interval.ms", 15_000, "max.poll.records", 5000));
        var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
        consumer.subscribe(TOPICS, new ConsumerRebalanceListener() {
            @Override
            public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
                partitions.forEach(p -> tell("assigned", group, p.topic(), p.partition()));
            }

            @Override
            public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
            }
        });
        long end = System.nanoTime() + Duration.ofSeconds(20 + luck.nextInt(40)).toNanos();
        try {
            while (System.nanoTime() < end && rest(100)) {
                var reached = new HashMap<TopicPartition, OffsetAndMetadata>();
                for (var record : consumer.poll(Duration.ofMillis(500))) {
                    tell("read", record.topic(), record.partition(), record.offset(), record.value());
                    reached.put(new TopicPartition(record.topic(), record.partition()), new OffsetAndMetadata(record.offset() + 1));
                }
                long began = System.nanoTime();
                consumer.commitSync(reached, Duration.ofSeconds(10));
                long ended = System.nanoTime();
                reached.forEach((p, at) -> tell("kept", p.topic(), p.partition(), at.offset(), began, ended));
            }
        } catch (KafkaException e) {
            tell("ended", describe(e));
        } finally {
            consumer.close(CloseOptions.timeout(Duration.ofSeconds(2)));
        }
    }
}
