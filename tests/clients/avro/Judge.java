import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

/** Reads a reader's and a writer's schema from each line, and prints the rules that the pair breaks. */
public final class Judge {
  private Judge() {}

  public static void main(String[] args) throws IOException {
    var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var out = new StringBuilder();
    for (String line = in.readLine(); line != null; line = in.readLine()) {
      String[] pair = line.split("\t");
      Schema reader = new Schema.Parser().parse(pair[0]);
      Schema writer = new Schema.Parser().parse(pair[1]);
      var result = SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getResult();
      for (var broken : result.getIncompatibilities()) {
        out.append(broken.getType()).append(' ');
      }
      out.append('\n');
    }
    System.out.print(out);
  }
}
