import java.io.FileInputStream;
import java.io.IOException;
import java.util.Properties;
import java.util.stream.Collectors;

/** Prints each properties file that is named as a line of JSON, read as Latin-1 as the JDK does. */
class Read {
    public static void main(String[] paths) throws IOException {
        for (String path : paths) {
            Properties properties = new Properties();
            try (FileInputStream input = new FileInputStream(path)) {
                properties.load(input);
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
