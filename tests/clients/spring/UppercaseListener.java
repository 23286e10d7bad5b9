import java.util.List;
import java.util.Locale;
import java.util.Map;

import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.transaction.KafkaTransactionManager;

/** Copies "lines" to "capitals" in the container's transactions. The arguments are the brokers and the instance's name. */
@EnableKafka
public class UppercaseListener {
    private final KafkaTemplate<String, String> template;

    UppercaseListener(KafkaTemplate<String, String> template) {
        this.template = template;
    }

    @KafkaListener(topics = "lines", groupId = "uppercase", batch = "true")
    public void onLines(List<String> lines) {
        lines.forEach(line -> template.send("capitals", line.toUpperCase(Locale.ROOT)));
    }

    public static void main(String[] args) {
        Map<String, Object> cluster = Map.of("bootstrap.servers", args[0]);
        var producers = new DefaultKafkaProducerFactory<>(cluster, new StringSerializer(), new StringSerializer());
        producers.setTransactionIdPrefix(args[1] + "-");

        Map<String, Object> reading = Map.of("bootstrap.servers", args[0], "auto.offset.reset", "earliest", "isolation.level", "read_committed");
        var containers = new ConcurrentKafkaListenerContainerFactory<String, String>();
        containers.setConsumerFactory(new DefaultKafkaConsumerFactory<>(reading, new StringDeserializer(), new StringDeserializer()));
        containers.getContainerProperties().setKafkaAwareTransactionManager(new KafkaTransactionManager<>(producers));

        var context = new AnnotationConfigApplicationContext();
        context.registerBean("kafkaListenerContainerFactory", ConcurrentKafkaListenerContainerFactory.class, () -> containers);
        context.registerBean(UppercaseListener.class, () -> new UppercaseListener(new KafkaTemplate<>(producers)));
        context.registerShutdownHook();
        context.refresh();
    }
}
