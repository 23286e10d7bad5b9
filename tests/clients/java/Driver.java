import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.ExecutionException;
import java.util.function.Consumer;

import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.errors.WakeupException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Uses a cluster through the Java client. The command line is that of ../internal/cli. */
public final class Driver {
    private final Map<String, Object> settings = new HashMap<>();
    private String topic;
    private String to;
    private int partition;
    private long since;
    private long records = Long.MAX_VALUE;

    private Driver(String[] args) {
        for (int i = 1; i < args.length; i += 2) {
            String value = args[i + 1];
            switch (args[i]) {
                case "--topic" -> topic = value;
                case "--to" -> to = value;
                case "--partition" -> partition = Integer.parseInt(value);
                case "--since" -> since = Long.parseLong(value);
                case "--records" -> records = Long.parseLong(value);
                case "--brokers" -> settings.put("bootstrap.servers", value);
                case "--group" -> settings.put("group.id", value);
                case "--transactional-id" -> settings.put("transactional.id", value);
                case "--codec" -> settings.put("compression.type", value);
                case "--set" -> settings.put(value.split("=", 2)[0], value.split("=", 2)[1]);
                default -> throw new IllegalArgumentException("unknown flag " + args[i]);
            }
        }
    }

    public static void main(String[] args) throws IOException, ExecutionException, InterruptedException {
        var driver = new Driver(args);
        switch (args[0]) {
            case "produce" -> driver.produce();
            case "read" -> driver.read();
            case "consume" -> driver.consume();
            case "copy" -> driver.copy();
            case "admin" -> driver.admin();
            default -> throw new IllegalArgumentException("unknown command " + args[0]);
        }
    }

    private boolean transactional() {
        return settings.containsKey("transactional.id");
    }

    private KafkaProducer<String, String> newProducer() {
        var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
        if (transactional()) {
            producer.initTransactions();
        }
        return producer;
    }

    private KafkaConsumer<String, String> newConsumer() {
        settings.putIfAbsent("auto.offset.reset", "earliest");
        settings.putIfAbsent("isolation.level", "read_committed");
        return new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
    }

    private void produce() throws IOException {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var producer = newProducer()) {
            // A transaction begins with its first record, since closing waits 30 seconds on an empty one.
            boolean open = false;
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                String[] fields = line.split("\t", 2);
                if (fields.length == 2) {
                    if (transactional() && !open) {
                        producer.beginTransaction();
                        open = true;
                    }
                    producer.send(new ProducerRecord<>(topic, Integer.valueOf(fields[0]), null, fields[1]), Driver::onDelivery);
                } else if (open) {
                    if (line.equals("abort")) {
                        producer.flush();
                        producer.abortTransaction();
                    } else {
                        producer.commitTransaction();
                    }
                    open = false;
                }
            }
        }
    }

    // The producer would only log what a callback throws.
    private static void onDelivery(RecordMetadata stored, Exception error) {
        if (error != null) {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        }
    }

    private void poll(KafkaConsumer<String, String> consumer, Consumer<ConsumerRecord<String, String>> handle) {
        while (records > 0) {
            for (var record : consumer.poll(Duration.ofSeconds(1))) {
                if (records-- > 0) {
                    handle.accept(record);
                }
            }
        }
    }

    private void read() {
        try (var consumer = newConsumer()) {
            var from = new TopicPartition(topic, partition);
            consumer.assign(List.of(from));
            consumer.seek(from, consumer.offsetsForTimes(Map.of(from, since)).get(from).offset());
            poll(consumer, r -> System.out.println("Offset:" + r.offset() + "\t" + Objects.toString(r.key(), "") + "\t" + r.value()));
        }
    }

    private void consume() {
        try (var consumer = newConsumer()) {
            var main = Thread.currentThread();
            Runtime.getRuntime().addShutdownHook(new Thread(() -> {
                consumer.wakeup();
                try {
                    main.join();
                } catch (InterruptedException e) {
                    Thread.currentThread().interrupt();
                }
            }));
            consumer.subscribe(List.of(topic));
            poll(consumer, r -> System.out.println(r.partition() + "\t" + r.value()));
        } catch (WakeupException e) {
            Runtime.getRuntime().halt(0); // After SIGTERM the JVM would exit 143.
        }
    }

    private void copy() {
        settings.put("enable.auto.commit", false);
        try (var producer = newProducer(); var consumer = newConsumer()) {
            consumer.subscribe(List.of(topic));
            poll(consumer, r -> {
                producer.beginTransaction();
                producer.send(new ProducerRecord<>(to, r.value()), Driver::onDelivery);
                var position = Map.of(new TopicPartition(topic, r.partition()), new OffsetAndMetadata(r.offset() + 1));
                producer.sendOffsetsToTransaction(position, consumer.groupMetadata());
                producer.commitTransaction();
            });
        }
    }

    private void admin() throws ExecutionException, InterruptedException {
        try (var admin = Admin.create(settings)) {
            var listed = admin.listTopics().names().get().stream().filter(topic::equals).toList();
            int partitions = admin.describeTopics(listed).allTopicNames().get().get(topic).partitions().size();
            var resource = new ConfigResource(ConfigResource.Type.TOPIC, topic);
            var configs = admin.describeConfigs(List.of(resource)).all().get().get(resource);
            System.out.println(partitions + "\t" + configs.get("retention.ms").value());

            admin.createPartitions(Map.of(topic, NewPartitions.increaseTo(partitions + 1))).all().get();
            var forever = new AlterConfigOp(new ConfigEntry("retention.ms", "-1"), AlterConfigOp.OpType.SET);
            admin.incrementalAlterConfigs(Map.of(resource, List.of(forever))).all().get();
            admin.createTopics(List.of(new NewTopic(topic + "-new", 2, (short) 3).configs(Map.of("cleanup.policy", "compact")))).all().get();
            admin.deleteTopics(List.of(topic + "-old")).all().get();
        }
    }
}
