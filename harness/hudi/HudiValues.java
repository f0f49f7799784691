import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.util.*;
import org.apache.hudi.org.apache.avro.Schema;
import org.apache.hudi.org.apache.avro.generic.*;

/** Spells Avro values as `plain` does in Python. */
class HudiValues {
  static Object plain(Object value, Schema schema) {
    if (value == null) return null;
    return switch (schema.getType()) {
      case UNION -> plain(value, schema.getTypes().stream().filter(one -> one.getType() != Schema.Type.NULL).findFirst().get());
      case RECORD -> schema.getFields().stream().map(field -> field((GenericRecord) value, field.name())).toList();
      case ARRAY -> ((Collection<?>) value).stream().map(one -> plain(one, schema.getElementType())).toList();
      case MAP ->
          ((Map<?, ?>) value).entrySet().stream()
              .sorted(Comparator.comparing(entry -> entry.getKey().toString()))
              .map(entry -> Arrays.asList(entry.getKey().toString(), plain(entry.getValue(), schema.getValueType())))
              .toList();
      case FIXED -> bytes(((GenericFixed) value).bytes(), schema);
      case BYTES -> {
        var bytes = new byte[((ByteBuffer) value).remaining()];
        ((ByteBuffer) value).duplicate().get(bytes);
        yield bytes(bytes, schema);
      }
      case STRING, ENUM -> value.toString();
      case FLOAT -> (double) (Float) value;
      case LONG ->
          (Long) value
              * switch (Objects.toString(schema.getProp("logicalType")).replace("local-", "")) {
                case "timestamp-millis" -> 1_000_000;
                case "timestamp-micros" -> 1_000;
                default -> 1;
              };
      default -> value;
    };
  }

  static Object field(GenericRecord record, String name) {
    return plain(record.get(name), record.getSchema().getField(name).schema());
  }

  static String bytes(byte[] bytes, Schema schema) {
    if (!"decimal".equals(schema.getProp("logicalType"))) return HexFormat.of().formatHex(bytes);
    return new BigDecimal(new BigInteger(bytes), (Integer) schema.getObjectProp("scale")).toPlainString();
  }
}
