import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Parses a server's log with the embedded engine, keeps nothing, and prints a line of JSON.
 * Arguments: the numbers of changes at which timing starts and ends.
 */
public class Debezium {
  static long warmAt, endAt, count, inserts, updates, deletes, idSum, startedNanos, startedCpuNanos;

  public static void main(String[] args) throws Exception {
    warmAt = Long.parseLong(args[0]);
    endAt = Long.parseLong(args[1]);
    // Records stay as Connect's structs: turning them into JSON would cost more than parsing them does.
    DebeziumEngine.create(Connect.class)
        .using(settings(new URI(System.getenv("SOURCE_URL")), System.getenv("SOURCE_SLOT")))
        .using((isSuccess, message, error) -> {
          System.err.println(message);
          if (error != null) error.printStackTrace();
          Runtime.getRuntime().halt(1);
        })
        .notifying(Debezium::take)
        .build()
        .run();
  }

  static Properties settings(URI url, String slot) {
    Properties settings = new Properties();
    String database = url.getPath().substring(1);
    settings.put("name", "bench");
    settings.put("topic.prefix", "bench");
    settings.put("database.hostname", url.getHost());
    settings.put("database.port", String.valueOf(url.getPort()));
    settings.put("database.user", url.getUserInfo().split(":")[0]);
    settings.put("database.password", url.getUserInfo().split(":")[1]);
    settings.put("offset.storage", "org.apache.kafka.connect.storage.MemoryOffsetBackingStore");
    settings.put("tombstones.on.delete", "false");
    settings.put("errors.max.retries", "0");
    settings.put("poll.interval.ms", "10");
    if (url.getScheme().equals("postgres")) {
      settings.put("connector.class", "io.debezium.connector.postgresql.PostgresConnector");
      settings.put("database.dbname", database);
      settings.put("plugin.name", "pgoutput");
      settings.put("slot.name", slot);
      settings.put("publication.name", slot);
      settings.put("publication.autocreate.mode", "disabled");
      settings.put("snapshot.mode", "no_data");
    } else {
      settings.put("connector.class", "io.debezium.connector.mysql.MySqlConnector");
      settings.put("database.server.id", "2");
      settings.put("database.include.list", database);
      settings.put("include.schema.changes", "false");
      settings.put("schema.history.internal", "io.debezium.relational.history.MemorySchemaHistory");
      settings.put("snapshot.mode", "never");
    }
    return settings;
  }

  static void take(
      List<ChangeEvent<SourceRecord, SourceRecord>> events,
      DebeziumEngine.RecordCommitter<ChangeEvent<SourceRecord, SourceRecord>> committer) {
    for (var event : events) {
      SourceRecord record = event.value();
      switch (((Struct) record.value()).getString("op")) {
        case "c" -> inserts++;
        case "u" -> updates++;
        case "d" -> deletes++;
      }
      idSum += ((Struct) record.key()).getInt64("id");
      if (++count == warmAt) {
        startedNanos = System.nanoTime();
        startedCpuNanos = cpuNanos();
      }
      if (count == endAt) end();
    }
  }

  static void end() {
    System.out.printf(
        "{\"wallSeconds\": %s, \"cpuSeconds\": %s, \"peakBytes\": %s, "
            + "\"seen\": {\"inserts\": %s, \"updates\": %s, \"deletes\": %s, \"idSum\": %s}}%n",
        (System.nanoTime() - startedNanos) / 1e9, (cpuNanos() - startedCpuNanos) / 1e9, peakBytes(),
        inserts, updates, deletes, idSum);
    Runtime.getRuntime().halt(0);
  }

  static long cpuNanos() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
  }

  static long peakBytes() {
    try {
      String line = Files.readAllLines(Path.of("/proc/self/status")).stream()
          .filter(entry -> entry.startsWith("VmHWM:")).findFirst().orElseThrow();
      return Long.parseLong(line.replaceAll("\\D", "")) * 1024;
    } catch (java.io.IOException error) {
      throw new java.io.UncheckedIOException(error);
    }
  }
}
