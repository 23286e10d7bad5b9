import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs Kafka's tools one after another in one JVM, because starting one costs far more than most of them do.
 * Each line of input is a JSON list of a main class and its arguments, and is answered with a line that holds a Result.
 */
public final class Toolbox {
    public record Result(int status, String stdout, String stderr) {}

    private static final class Exited extends Error {
        private static final long serialVersionUID = 1;
    }

    public static void main(String[] args) throws IOException {
        var json = new ObjectMapper();
        var commands = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        var results = System.out;
        for (String line; (line = commands.readLine()) != null; ) {
            results.println(json.writeValueAsString(run(json.readValue(line, String[].class))));
        }
    }

    private static Result run(String[] command) {
        var stdout = new ByteArrayOutputStream();
        var stderr = new ByteArrayOutputStream();
        System.setOut(new PrintStream(stdout, true, UTF_8));
        System.setErr(new PrintStream(stderr, true, UTF_8));
        var status = new AtomicReference<Integer>();
        Exit.setExitProcedure((code, message) -> {
            // Some tools catch the error, print it and exit again, none of which happens after a real exit.
            status.compareAndSet(null, code);
            System.out.close();
            System.err.close();
            throw new Exited();
        });
        try {
            var main = Class.forName(command[0]).getMethod("main", String[].class);
            main.invoke(null, (Object) Arrays.copyOfRange(command, 1, command.length));
            status.compareAndSet(null, 0);
        } catch (ReflectiveOperationException e) {
            if (status.compareAndSet(null, 1)) {
                (e instanceof InvocationTargetException ? e.getCause() : e).printStackTrace();
            }
        }
        return new Result(status.get(), stdout.toString(UTF_8), stderr.toString(UTF_8));
    }
}
