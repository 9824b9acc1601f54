import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.Base64;
import java.util.Properties;
import java.util.stream.Collectors;

/** Reads properties files as Latin-1, as the JDK does. `run` describes the input and the output. */
class Read {
    public static void main(String[] arguments) throws IOException {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            Properties properties = new Properties();
            try {
                properties.load(new ByteArrayInputStream(Base64.getDecoder().decode(line)));
            } catch (IllegalArgumentException malformed) {
                System.out.println("null");
                continue;
            }
            System.out.println(properties.stringPropertyNames().stream()
                .map(name -> quote(name) + ":" + quote(properties.getProperty(name)))
                .collect(Collectors.joining(",", "{", "}")));
        }
    }

    static String quote(String text) {
        return text.chars().mapToObj(c -> String.format("\\u%04x", c)).collect(Collectors.joining("", "\"", "\""));
    }
}
