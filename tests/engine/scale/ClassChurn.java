import java.nio.file.*;

/** Loads, runs and drops as many classes as its argument says, and prints resident kilobytes after each quarter. */
public class ClassChurn {
    public static class Passing implements Runnable {
        static final String[] KEPT = {"passing"};

        public void run() {
            if (KEPT[0].isEmpty()) throw new AssertionError();
        }
    }

    public static void main(String[] args) throws Exception {
        byte[] bytes = ClassChurn.class.getResourceAsStream("ClassChurn$Passing.class").readAllBytes();
        class Loader extends ClassLoader {
            Class<?> define() {
                return defineClass(null, bytes, 0, bytes.length);
            }
        }
        for (int quarter = 0; quarter < 4; quarter++) {
            for (int count = 0; count < Integer.parseInt(args[0]) / 4; count++) {
                ((Runnable) new Loader().define().getConstructor().newInstance()).run();
            }
            for (String line : Files.readAllLines(Path.of("/proc/self/status"))) {
                if (line.startsWith("VmRSS")) System.out.println(line.replaceAll("\\D", ""));
            }
        }
    }
}
