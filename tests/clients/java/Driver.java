import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Uses a cluster through the Java client. The command line is that of ../internal/cli. */
public final class Driver {
    public static void main(String[] args) throws IOException {
        String topic = null;
        Map<String, Object> settings = new HashMap<>();
        for (int i = 1; i < args.length; i += 2) {
            String value = args[i + 1];
            switch (args[i]) {
                case "--topic" -> topic = value;
                case "--brokers" -> settings.put("bootstrap.servers", value);
                case "--group" -> settings.put("group.id", value);
                case "--transactional-id" -> settings.put("transactional.id", value);
                case "--set" -> settings.put(value.split("=", 2)[0], value.split("=", 2)[1]);
                default -> throw new IllegalArgumentException("unknown flag " + args[i]);
            }
        }
        switch (args[0]) {
            case "produce" -> produce(topic, settings);
            case "consume" -> consume(topic, settings);
            default -> throw new IllegalArgumentException("unknown command " + args[0]);
        }
    }

    private static void produce(String topic, Map<String, Object> settings) throws IOException {
        boolean transactional = settings.containsKey("transactional.id");
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            if (transactional) {
                producer.initTransactions();
                producer.beginTransaction();
            }
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                if (!line.isEmpty()) {
                    String[] fields = line.split("\t", 2);
                    producer.send(new ProducerRecord<>(topic, Integer.valueOf(fields[0]), null, fields[1]), Driver::onDelivery);
                } else if (transactional) {
                    producer.commitTransaction();
                    producer.beginTransaction();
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

    private static void consume(String topic, Map<String, Object> settings) {
        settings.putIfAbsent("auto.offset.reset", "earliest");
        settings.putIfAbsent("isolation.level", "read_committed");
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (true) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.println(record.partition() + "\t" + record.value());
                }
            }
        }
    }
}
