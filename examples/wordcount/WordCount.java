import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Properties;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;

import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.TimeWindows;

/**
 * Counts the words of the topic "lines" by the minute, exactly once, into the topic "word-counts".
 * Each argument is a Kafka Streams setting, such as bootstrap.servers=localhost:9092.
 */
public final class WordCount {
    private static final Pattern WORD = Pattern.compile("\\p{L}+");

    // Without a grace period, words that a crash held up would find their minute closed, and be dropped.
    private static final TimeWindows MINUTES = TimeWindows.ofSizeAndGrace(Duration.ofMinutes(1), Duration.ofHours(1));

    public static void main(String[] args) {
        KafkaStreams streams = new KafkaStreams(topology(), settings(args));
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    private static Topology topology() {
        StreamsBuilder builder = new StreamsBuilder();
        builder.stream("lines", Consumed.with(Serdes.String(), Serdes.String()))
            .flatMapValues(WordCount::words)
            .groupBy((key, word) -> word, Grouped.with("words", Serdes.String(), Serdes.String()))
            .windowedBy(MINUTES)
            .count(Materialized.as("counts"))
            .toStream()
            .map((word, count) -> KeyValue.pair(word.window().startTime() + " " + word.key(), count.toString()))
            .to("word-counts", Produced.with(Serdes.String(), Serdes.String()));
        return builder.build();
    }

    private static List<String> words(String line) {
        if (line == null) {
            return List.of();
        }
        return WORD.matcher(line.toLowerCase(Locale.ROOT)).results().map(MatchResult::group).toList();
    }

    private static Properties settings(String[] args) {
        Properties settings = new Properties();
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, "wordcount");
        settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, "localhost:9092");
        settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        for (String arg : args) {
            String[] setting = arg.split("=", 2);
            if (setting.length != 2) {
                throw new IllegalArgumentException("want NAME=VALUE, got " + arg);
            }
            settings.put(setting[0], setting[1]);
        }
        return settings;
    }
}
