import java.math.BigDecimal;
import java.math.BigInteger;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.stream.IntStream;
import org.apache.paimon.data.*;
import org.apache.paimon.shade.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.paimon.types.*;
import org.apache.paimon.utils.InternalRowUtils;

/** Converts between Paimon's values and the JSON of `plain` in this package. */
class PaimonValues {
  static final BigInteger MILLION = BigInteger.valueOf(1_000_000);

  static Object parse(JsonNode json, DataType type) {
    if (json.isNull()) return null;
    return switch (type.getTypeRoot()) {
      case BOOLEAN -> json.asBoolean();
      case TINYINT -> (byte) json.asInt();
      case SMALLINT -> (short) json.asInt();
      case INTEGER, DATE, TIME_WITHOUT_TIME_ZONE -> json.asInt();
      case BIGINT -> json.asLong();
      case FLOAT -> (float) json.asDouble();
      case DOUBLE -> json.asDouble();
      case CHAR, VARCHAR -> BinaryString.fromString(json.asText());
      case BINARY, VARBINARY -> HexFormat.of().parseHex(json.asText());
      case DECIMAL -> {
        var decimal = (DecimalType) type;
        yield Decimal.fromBigDecimal(
            new BigDecimal(json.asText()), decimal.getPrecision(), decimal.getScale());
      }
      case TIMESTAMP_WITHOUT_TIME_ZONE, TIMESTAMP_WITH_LOCAL_TIME_ZONE -> {
        var rest = json.bigIntegerValue().mod(MILLION);
        var millis = json.bigIntegerValue().subtract(rest).divide(MILLION);
        yield Timestamp.fromEpochMillis(millis.longValue(), rest.intValue());
      }
      case ARRAY -> {
        var elements = new ArrayList<>();
        json.forEach(one -> elements.add(parse(one, ((ArrayType) type).getElementType())));
        yield new GenericArray(elements.toArray());
      }
      case MAP -> {
        var map = (MapType) type;
        var entries = new LinkedHashMap<>();
        for (var pair : json)
          entries.put(parse(pair.get(0), map.getKeyType()), parse(pair.get(1), map.getValueType()));
        yield new GenericMap(entries);
      }
      case ROW -> {
        var row = new GenericRow(json.size());
        for (int i = 0; i < json.size(); i++)
          row.setField(i, parse(json.get(i), ((RowType) type).getTypeAt(i)));
        yield row;
      }
      default -> throw new IllegalArgumentException(type.toString());
    };
  }

  static Object plain(DataGetters from, int index, DataType type) {
    if (from.isNullAt(index)) return null;
    Object value = InternalRowUtils.get(from, index, type);
    if (value instanceof Float number) return number.doubleValue();
    if (value instanceof BinaryString text) return text.toString();
    if (value instanceof byte[] bytes) return HexFormat.of().formatHex(bytes);
    if (value instanceof Decimal decimal) return decimal.toBigDecimal().toPlainString();
    if (value instanceof Timestamp time)
      return BigInteger.valueOf(time.getMillisecond())
          .multiply(MILLION)
          .add(BigInteger.valueOf(time.getNanoOfMillisecond()));
    if (type instanceof RowType row) return plain((InternalRow) value, row);
    if (type instanceof ArrayType array) return plain((InternalArray) value, array.getElementType());
    if (type instanceof MapType map) {
      var keys = plain(((InternalMap) value).keyArray(), map.getKeyType());
      var values = plain(((InternalMap) value).valueArray(), map.getValueType());
      return IntStream.range(0, keys.size())
          .mapToObj(i -> Arrays.asList(keys.get(i), values.get(i)))
          .toList();
    }
    return value;
  }

  static List<Object> plain(InternalRow row, RowType type) {
    return IntStream.range(0, type.getFieldCount())
        .mapToObj(i -> plain(row, i, type.getTypeAt(i)))
        .toList();
  }

  static List<Object> plain(InternalArray array, DataType element) {
    return IntStream.range(0, array.size()).mapToObj(i -> plain(array, i, element)).toList();
  }
}
