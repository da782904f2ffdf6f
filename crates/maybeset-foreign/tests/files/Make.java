import com.google.common.hash.Funnels;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.List;
import java.util.function.Predicate;
import org.apache.spark.util.sketch.BloomFilter;

/** TOOL PATH CAPACITY RATE COUNT: stores the first COUNT lines, and prints the later ones that match. */
class Make {
  public static void main(String[] args) throws Exception {
    long capacity = Long.parseLong(args[2]);
    double rate = Double.parseDouble(args[3]);
    int count = Integer.parseInt(args[4]);
    var lines = List.of(new String(System.in.readAllBytes(), StandardCharsets.UTF_8).split("\n"));
    Predicate<String> matches;
    try (var file = new FileOutputStream(args[1])) {
      if (args[0].equals("guava")) {
        var funnel = Funnels.stringFunnel(StandardCharsets.UTF_8);
        var filter = com.google.common.hash.BloomFilter.<String>create(funnel, capacity, rate);
        lines.subList(0, count).forEach(filter::put);
        filter.writeTo(file);
        matches = filter::mightContain;
      } else if (args[0].equals("guava-int32")) {
        var filter = com.google.common.hash.BloomFilter.create(Funnels.integerFunnel(), capacity, rate);
        lines.subList(0, count).forEach(line -> filter.put((int) Long.parseLong(line)));
        filter.writeTo(file);
        matches = line -> filter.mightContain((int) Long.parseLong(line));
      } else {
        long bits = BloomFilter.optimalNumOfBits(capacity, rate);
        var filter = args[0].equals("spark")
            ? BloomFilter.create(capacity, rate)
            : BloomFilter.create(BloomFilter.Version.V1, capacity, bits, 0);
        lines.subList(0, count).forEach(filter::putString);
        filter.writeTo(file);
        matches = filter::mightContainString;
      }
    }
    var out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    lines.subList(count, lines.size()).stream().filter(matches).forEach(out::println);
  }
}
