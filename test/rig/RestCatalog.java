import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URLDecoder;
import java.net.URLEncoder;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.apache.iceberg.catalog.Namespace;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.exceptions.*;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.CatalogHandlers;
import org.apache.iceberg.rest.RESTCatalogProperties.SnapshotMode;
import org.apache.iceberg.rest.requests.*;
import org.apache.iceberg.rest.responses.*;
import org.apache.iceberg.shaded.com.fasterxml.jackson.databind.ObjectMapper;

/**
 * Routes the REST protocol to Iceberg's own CatalogHandlers, which parse, check and apply every request.
 * Arguments: a port, and the endpoint of S3. A warehouse is the location of its tables, or a table bucket's ARN.
 */
public class RestCatalog {
  static final Map<String, JdbcCatalog> catalogs = new HashMap<>();
  static ObjectMapper json;
  static String s3Endpoint;

  public static void main(String[] args) throws Exception {
    var mapper = Class.forName("org.apache.iceberg.rest.RESTObjectMapper").getDeclaredMethod("mapper");
    mapper.setAccessible(true);
    json = (ObjectMapper) mapper.invoke(null);
    s3Endpoint = args[1];
    var server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])), 0);
    server.createContext("/", RestCatalog::answer);
    server.start();
  }

  static void answer(HttpExchange exchange) throws IOException {
    int status = 200;
    Object reply;
    try {
      reply = route(exchange);
    } catch (Exception error) {
      status = statusOf(error);
      var type = error.getClass().getSimpleName();
      reply = ErrorResponse.builder().responseCode(status).withType(type).withMessage(error.toString()).build();
    }
    byte[] body = json.writeValueAsBytes(reply);
    exchange.sendResponseHeaders(status, body.length);
    exchange.getResponseBody().write(body);
    exchange.close();
  }

  static Object route(HttpExchange exchange) throws IOException {
    var uri = exchange.getRequestURI();
    String[] path = Arrays.stream(uri.getRawPath().split("/v1/", 2)[1].split("/"))
        .map(part -> URLDecoder.decode(part, StandardCharsets.UTF_8))
        .toArray(String[]::new);
    if (path[0].equals("config")) {
      var warehouse = uri.getQuery().substring("warehouse=".length());
      return ConfigResponse.builder().withOverride("prefix", URLEncoder.encode(warehouse, StandardCharsets.UTF_8)).build();
    }
    var catalog = catalogs.computeIfAbsent(path[0], RestCatalog::open);
    var body = exchange.getRequestBody();
    if (path.length == 2) return CatalogHandlers.createNamespace(catalog, json.readValue(body, CreateNamespaceRequest.class));
    var namespace = Namespace.of(path[2]);
    if (path.length == 4) return CatalogHandlers.createTable(catalog, namespace, json.readValue(body, CreateTableRequest.class));
    var table = TableIdentifier.of(namespace, path[4]);
    if (exchange.getRequestMethod().equals("GET")) return CatalogHandlers.loadTable(catalog, table, SnapshotMode.ALL);
    if (exchange.getRequestMethod().equals("DELETE")) {
      CatalogHandlers.dropTable(catalog, table);
      return Map.of();
    }
    return CatalogHandlers.updateTable(catalog, table, json.readValue(body, UpdateTableRequest.class));
  }

  static JdbcCatalog open(String warehouse) {
    var location = warehouse.replaceFirst("^arn:.*:bucket/", "s3://");
    var catalog = new JdbcCatalog();
    catalog.setConf(new org.apache.hadoop.conf.Configuration());
    catalog.initialize("test", Map.of(
        "uri", "jdbc:sqlite::memory:",
        "clients", "1",
        "jdbc.strict-mode", "true",
        "warehouse", location,
        "io-impl", "org.apache.iceberg.io.ResolvingFileIO",
        "s3.endpoint", s3Endpoint,
        "s3.path-style-access", "true"));
    return catalog;
  }

  /** As Iceberg's RESTCatalogAdapter has them. */
  static int statusOf(Exception error) {
    if (error instanceof NoSuchTableException || error instanceof NoSuchNamespaceException) return 404;
    if (error instanceof AlreadyExistsException || error instanceof CommitFailedException) return 409;
    return error instanceof ValidationException || error instanceof IllegalArgumentException ? 400 : 500;
  }
}
