import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import org.apache.kafka.common.message.ApiMessageType;
import org.apache.kafka.common.message.FetchResponseData;
import org.apache.kafka.common.protocol.ApiKeys;
import org.apache.kafka.common.protocol.ApiMessage;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.record.MemoryRecords;
import org.apache.kafka.common.requests.RequestHeader;
import org.apache.kafka.common.requests.RequestUtils;
import org.apache.kafka.common.requests.ResponseHeader;
import org.apache.kafka.common.utils.Utils;

/**
 * Turns JSON into requests and replies into JSON, with Kafka's own message classes. Each line of
 * stdin is an object with "key", "version", "correlationId", and either "request" or the base64 of
 * a "reply". Each line of stdout is an object with either "result" or "problem".
 */
public final class Codec {
    private static final ObjectMapper JSON = new ObjectMapper();

    public static void main(String[] args) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            JsonNode job = JSON.readTree(line);
            ApiKeys api = ApiKeys.forId(job.get("key").asInt());
            short version = job.get("version").shortValue();
            int id = job.get("correlationId").asInt();
            ObjectNode answer = JSON.createObjectNode();
            try {
                if (job.has("request")) {
                    answer.put("result", encode(api, version, id, job.get("request")));
                } else {
                    answer.set("result", decode(api, version, id, job.get("reply").binaryValue()));
                }
            } catch (ReflectiveOperationException | RuntimeException problem) {
                answer.put("problem", problem + ", caused by " + problem.getCause());
            }
            System.out.writeBytes(JSON.writeValueAsBytes(answer));
            System.out.println();
        }
    }

    private static Class<?> converterOf(ApiMessage message) throws ClassNotFoundException {
        return Class.forName(message.getClass().getName() + "JsonConverter");
    }

    private static byte[] encode(ApiKeys api, short version, int id, JsonNode fields)
            throws ReflectiveOperationException {
        var read = converterOf(api.messageType.newRequest())
                .getMethod("read", JsonNode.class, short.class);
        var body = (ApiMessage) read.invoke(null, fields, version);
        var header = new RequestHeader(api, version, "differential", id);
        return Utils.toArray(
                RequestUtils.serialize(header.data(), header.headerVersion(), body, version));
    }

    private static JsonNode decode(ApiKeys api, short version, int id, byte[] reply)
            throws ReflectiveOperationException {
        ApiMessageType type = api.messageType;
        ByteBuffer buffer = ByteBuffer.wrap(reply);
        if (ResponseHeader.parse(buffer, type.responseHeaderVersion(version)).correlationId() != id)
            throw new IllegalStateException("the reply is to another request");
        ApiMessage body = type.newResponse();
        body.read(new ByteBufferAccessor(buffer), version);
        if (buffer.hasRemaining()) throw new IllegalStateException("bytes follow the reply");

        var write = converterOf(body).getMethod("write", body.getClass(), short.class);
        var fields = (JsonNode) write.invoke(null, body, version);
        if (body instanceof FetchResponseData fetched) addRecords(fetched, fields);
        return fields;
    }

    /** Kafka's converter is meant for logs, and leaves the records out. */
    private static void addRecords(FetchResponseData fetched, JsonNode fields) {
        var topics = fields.get("responses").elements();
        for (var topic : fetched.responses()) {
            var partitions = topics.next().get("partitions").elements();
            for (var partition : topic.partitions()) {
                var node = (ObjectNode) partitions.next();
                if (partition.records() instanceof MemoryRecords records)
                    node.put("records", Utils.toArray(records.buffer()));
            }
        }
    }
}
