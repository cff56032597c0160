package clattering;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.grack.nanojson.JsonObject;
import com.grack.nanojson.JsonParser;
import com.grack.nanojson.JsonParserException;
import com.grack.nanojson.JsonWriter;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.net.URLEncoder;
import java.util.Base64;
import java.util.List;
import java.util.Map;

/**
 * Calls a broker's HTTP routes, never through a proxy. It uses {@link HttpURLConnection}, because
 * the newer client sets up TLS and threads even for plain HTTP.
 */
final class Http {
  private static final int CONNECT_TIMEOUT_MS = 30_000;
  /** The broker ends every call sooner, since it allows a wait of ten minutes at most. */
  private static final int READ_TIMEOUT_MS = 700_000;

  final String url;
  private final String login;

  /** The login is {@code NAME:PASSWORD}, or null. */
  Http(String url, String login) {
    this.url = url;
    this.login = login;
  }

  /** Returns {@code /api/} followed by the parts, each of them escaped. */
  static String route(Object... parts) {
    StringBuilder route = new StringBuilder("/api");
    for (Object part : parts) {
      route.append('/').append(escape(part.toString()));
    }
    return route.toString();
  }

  static String escape(String text) {
    return URLEncoder.encode(text, UTF_8).replace("+", "%20");
  }

  static List<JsonObject> objects(JsonObject parent, String field) {
    return parent.getArray(field).stream().map(JsonObject.class::cast).toList();
  }

  static Long longOrNull(JsonObject parent, String field) {
    return parent.get(field) == null ? null : parent.getLong(field);
  }

  /** Returns a copy of the fields with one more, for the classes that describe a request. */
  static JsonObject with(Map<String, Object> fields, String name, Object value) {
    JsonObject copy = new JsonObject(fields);
    copy.put(name, value);
    return copy;
  }

  JsonObject get(String route) {
    return call("GET", route, null);
  }

  JsonObject post(String route, Map<String, ?> body) {
    return call("POST", route, JsonWriter.string(body).getBytes(UTF_8));
  }

  void delete(String route) {
    call("DELETE", route, null);
  }

  private JsonObject call(String method, String route, byte[] body) {
    try {
      var connection = (HttpURLConnection) URI.create(url + route).toURL().openConnection(Proxy.NO_PROXY);
      try {
        send(connection, method, body);
        return receive(connection);
      } finally {
        connection.disconnect();
      }
    } catch (IOException cause) {
      throw new ClatteringException("cannot reach the broker at " + url, cause);
    }
  }

  private void send(HttpURLConnection connection, String method, byte[] body) throws IOException {
    connection.setRequestMethod(method);
    connection.setUseCaches(false);
    connection.setInstanceFollowRedirects(false);
    connection.setConnectTimeout(CONNECT_TIMEOUT_MS);
    connection.setReadTimeout(READ_TIMEOUT_MS);
    connection.setRequestProperty("Connection", "close");
    if (login != null) {
      String encoded = Base64.getEncoder().encodeToString(login.getBytes(UTF_8));
      connection.setRequestProperty("Authorization", "Basic " + encoded);
    }
    if (body != null) {
      connection.setRequestProperty("Content-Type", "application/json");
      connection.setDoOutput(true);
      // Without streaming, the JDK silently repeats a POST that gets no reply.
      connection.setFixedLengthStreamingMode(body.length);
      try (OutputStream output = connection.getOutputStream()) {
        output.write(body);
      }
    }
  }

  private JsonObject receive(HttpURLConnection connection) throws IOException {
    int status = connection.getResponseCode();
    try (InputStream input = status < 400 ? connection.getInputStream() : connection.getErrorStream()) {
      JsonObject reply = JsonParser.object().from(input == null ? "" : new String(input.readAllBytes(), UTF_8));
      if (status != HttpURLConnection.HTTP_OK) {
        throw new ClatteringException(reply.getString("error", "HTTP status " + status), status);
      }
      return reply;
    } catch (JsonParserException notJson) {
      String reason = status + " " + connection.getResponseMessage();
      throw new ClatteringException(url + " answered " + reason + ", with no JSON", status);
    }
  }
}
