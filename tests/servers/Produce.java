import java.util.Arrays;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Given brokers, a topic and values, sends them as one batch under each codec. */
public class Produce {
    public static void main(String[] arguments) {
        for (String codec : new String[] {"gzip", "snappy", "lz4", "zstd"}) {
            Map<String, Object> settings =
                Map.of("bootstrap.servers", arguments[0], "compression.type", codec, "linger.ms", 60000);
            try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
                for (String value : Arrays.copyOfRange(arguments, 2, arguments.length)) {
                    producer.send(new ProducerRecord<>(arguments[1], value.replace("CODEC", codec)));
                }
            }
        }
    }
}
