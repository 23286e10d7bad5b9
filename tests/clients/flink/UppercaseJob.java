import java.time.Duration;
import java.util.Locale;
import java.util.Map;

import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.runtime.state.StateSnapshotContext;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.operators.AbstractStreamOperator;
import org.apache.flink.streaming.api.operators.OneInputStreamOperator;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;

/**
 * Copies "lines" to "capitals" exactly once, on a mini cluster.
 * The arguments are the brokers, the sink's naming strategy, and Flink settings as NAME=VALUE.
 */
public final class UppercaseJob {
    private static final Map<String, String> LOOPBACK = Map.of(
            "rest.address", "127.0.0.1",
            "rest.bind-address", "127.0.0.1",
            "rest.bind-port", "0",
            "jobmanager.rpc.address", "127.0.0.1",
            "jobmanager.bind-host", "127.0.0.1",
            "taskmanager.host", "127.0.0.1",
            "taskmanager.bind-host", "127.0.0.1");

    public static void main(String[] args) throws Exception {
        var settings = Configuration.fromMap(LOOPBACK);
        for (int i = 2; i < args.length; i++) {
            String[] setting = args[i].split("=", 2);
            settings.setString(setting[0], setting[1]);
        }
        var source = KafkaSource.<String>builder()
                .setBootstrapServers(args[0])
                .setTopics("lines")
                .setGroupId("uppercase")
                .setValueOnlyDeserializer(new SimpleStringSchema())
                .build();
        var sink = KafkaSink.<String>builder()
                .setBootstrapServers(args[0])
                .setRecordSerializer(KafkaRecordSerializationSchema.<String>builder()
                        .setTopic("capitals")
                        .setValueSerializationSchema(new SimpleStringSchema())
                        .build())
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix("uppercase")
                .setTransactionNamingStrategy(TransactionNamingStrategy.valueOf(args[1]))
                .build();

        var flink = StreamExecutionEnvironment.createLocalEnvironment(2, settings);
        flink.fromSource(source, WatermarkStrategy.noWatermarks(), "lines")
                .transform("uppercase", Types.STRING, new Uppercase())
                .sinkTo(sink);
        flink.execute();
    }

    /** After the line "hang", its task takes one more checkpoint and never commits that checkpoint's transaction. */
    private static final class Uppercase extends AbstractStreamOperator<String> implements OneInputStreamOperator<String, String> {
        private static final long serialVersionUID = 1;
        private boolean hang;

        @Override
        public void processElement(StreamRecord<String> line) {
            hang |= line.getValue().equals("hang");
            output.collect(line.replace(line.getValue().toUpperCase(Locale.ROOT)));
        }

        @Override
        public void snapshotState(StateSnapshotContext context) throws Exception {
            super.snapshotState(context);
            if (hang) {
                // The news that the checkpoint is complete queues behind this, and the sink runs on the same thread.
                getContainingTask().getEnvironment().getMainMailboxExecutor().execute(() -> {
                    System.out.println("hanging after checkpoint " + context.getCheckpointId() + ".");
                    Thread.sleep(Duration.ofHours(1).toMillis());
                }, "hang");
            }
        }
    }
}
