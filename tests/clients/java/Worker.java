import java.time.Duration;
import java.util.List;
import java.util.Map;

import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** A member of a share group, which does what ../franz-go-worker describes. */
public final class Worker {
    private static volatile boolean terminated;

    public static void main(String[] args) {
        var main = Thread.currentThread();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            terminated = true;
            try {
                main.join();
            } catch (InterruptedException e) {
                Thread.currentThread().interrupt();
            }
        }));
        main.setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        work(args[0], args[1], args[2]);
        Runtime.getRuntime().halt(0); // After SIGTERM the JVM would exit 143.
    }

    private static void work(String brokers, String topic, String group) {
        Map<String, Object> settings = Map.of("bootstrap.servers", brokers, "group.id", group, "share.acknowledgement.mode", "explicit");
        try (var consumer = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic));
            while (!terminated) {
                for (var record : consumer.poll(Duration.ofMillis(200))) {
                    short deliveries = record.deliveryCount().orElseThrow();
                    System.out.println(record.value() + "\t" + deliveries);
                    consumer.acknowledge(record, verdict(record.value(), deliveries));
                }
                for (var failure : consumer.commitSync().values()) {
                    if (failure.isPresent()) {
                        throw failure.get();
                    }
                }
            }
        }
    }

    private static AcknowledgeType verdict(String value, short deliveries) {
        return switch (value.split("-")[0]) {
            case "reject" -> AcknowledgeType.REJECT;
            case "release" -> AcknowledgeType.RELEASE;
            case "retry" -> deliveries == 1 ? AcknowledgeType.RELEASE : AcknowledgeType.ACCEPT;
            default -> AcknowledgeType.ACCEPT;
        };
    }
}
