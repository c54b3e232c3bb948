import io.debezium.embedded.Connect;
import io.debezium.engine.DebeziumEngine;
import java.util.Properties;
import org.apache.kafka.connect.data.Struct;

/**
 * Runs Debezium into a consumer that keeps nothing. The arguments are its settings, as NAME=VALUE.
 * For each batch it prints how many changes have come in all, and the last one's key.
 */
public class Discard {
    private static long changes = 0;

    public static void main(String[] arguments) {
        var settings = new Properties();
        for (var argument : arguments) {
            var parts = argument.split("=", 2);
            settings.setProperty(parts[0], parts[1]);
        }
        DebeziumEngine.create(Connect.class).using(settings).notifying((events, committer) -> {
            Object last = 0;
            for (var event : events) {
                if (event.value().topic().endsWith(".orders")) {
                    changes++;
                    last = ((Struct) event.value().key()).get("id");
                }
            }
            committer.markProcessed(events.get(events.size() - 1));
            committer.markBatchFinished();
            System.out.println(changes + " " + last);
        }).build().run();
    }
}
