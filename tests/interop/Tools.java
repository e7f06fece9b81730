import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import org.apache.kafka.common.utils.Exit;

/**
 * Runs Kafka's tools one after another in one JVM. Each line of stdin is a class and its arguments,
 * separated by tabs. What the tool prints is followed by a line "=exit STATUS".
 */
public final class Tools {
    private static final class Exited extends Error {}

    private static Integer status;

    public static void main(String[] args) throws Exception {
        // A tool may catch the error, report it and exit again. Only its first exit counts.
        PrintStream output = System.out;
        Exit.setExitProcedure((code, message) -> {
            if (status == null) status = code;
            printTo(new PrintStream(OutputStream.nullOutputStream()));
            throw new Exited();
        });
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            status = null;
            printTo(output);
            run(line.split("\t"));
            output.println("=exit " + (status == null ? 0 : status));
        }
    }

    private static void printTo(PrintStream stream) {
        System.setOut(stream);
        System.setErr(stream);
    }

    private static void run(String[] words) throws Exception {
        Object arguments = Arrays.copyOfRange(words, 1, words.length);
        try {
            Class.forName(words[0]).getMethod("main", String[].class).invoke(null, arguments);
        } catch (InvocationTargetException failure) {
            if (status != null) return;
            failure.getCause().printStackTrace();
            status = 1;
        }
    }
}
