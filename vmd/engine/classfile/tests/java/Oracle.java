import java.io.*;
import java.lang.invoke.*;
import java.net.*;
import java.nio.file.*;
import java.util.*;

/** Gives the tests real class files, and HotSpot's verdict on class files. A class file travels after its length. */
public class Oracle {
    public static void main(String[] arguments) throws Exception {
        try (var out = new DataOutputStream(new BufferedOutputStream(new FileOutputStream(FileDescriptor.out)))) {
            for (String source : Arrays.asList(arguments).subList(1, arguments.length)) {
                if (arguments[0].equals("dump")) dump(source, out);
                else judgeAll(source, out);
            }
        }
    }

    static void dump(String source, DataOutputStream out) throws IOException {
        Path root = source.endsWith(".jar")
                ? FileSystems.newFileSystem(Path.of(source)).getPath("/")
                : Path.of(URI.create(source));
        for (Path file : Files.walk(root).sorted().toList()) {
            if (file.toString().endsWith(".class") && !file.endsWith("module-info.class")) send(Files.readAllBytes(file), out);
        }
    }

    static void send(byte[] bytes, DataOutputStream out) throws IOException {
        out.writeInt(bytes.length);
        out.write(bytes);
    }

    static void judgeAll(String file, DataOutputStream out) throws IOException {
        var in = new DataInputStream(new ByteArrayInputStream(Files.readAllBytes(Path.of(file))));
        while (in.available() > 0) {
            var loader = new Judge();
            Throwable error = loader.link(in.readNBytes(in.readInt()));
            String kind = error == null ? "" : error.getClass().getName().replace('.', '/');
            String message = error == null ? "" : String.valueOf(error.getMessage());
            for (String field : List.of(kind, message, String.join(" ", loader.requested))) send(field.getBytes("UTF-8"), out);
        }
    }

    static class Judge extends ClassLoader {
        final Set<String> requested = new TreeSet<>();

        @Override
        public Class<?> loadClass(String name) throws ClassNotFoundException {
            requested.add(name.replace('.', '/'));
            return super.loadClass(name);
        }

        Throwable link(byte[] bytes) {
            try {
                Class<?> defined = defineClass(null, bytes, 0, bytes.length);
                // Looking a method up links the class without initialising it.
                MethodHandles.privateLookupIn(defined, MethodHandles.lookup())
                        .findStatic(defined, "no such method", MethodType.methodType(void.class));
                return null;
            } catch (NoSuchMethodException linked) {
                return null;
            } catch (IllegalAccessException wrapper) {
                return wrapper.getCause() == null ? wrapper : wrapper.getCause();
            } catch (LinkageError | RuntimeException error) {
                return error;
            }
        }
    }
}
