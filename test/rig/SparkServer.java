import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.stream.Collectors;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/**
 * Runs each request's body as a statement in one Spark session, and answers with its rows as JSON.
 * Argument: a port. Spark takes its settings from the system properties.
 */
public class SparkServer {
  public static void main(String[] args) throws Exception {
    var server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), 0);
    SparkSession spark = SparkSession.builder().getOrCreate();
    server.createContext("/", exchange -> answer(spark, exchange));
    server.start();
  }

  static void answer(SparkSession spark, HttpExchange exchange) throws IOException {
    var sql = new String(exchange.getRequestBody().readAllBytes(), StandardCharsets.UTF_8);
    int status = 200;
    String reply;
    try {
      SparkSession.setActiveSession(spark);
      reply = spark.sql(sql).collectAsList().stream().map(Row::json).collect(Collectors.joining(",", "[", "]"));
    } catch (Throwable error) {
      status = 400;
      reply = error.toString();
    }
    byte[] body = reply.getBytes(StandardCharsets.UTF_8);
    exchange.sendResponseHeaders(status, body.length);
    exchange.getResponseBody().write(body);
    exchange.close();
  }
}
