import java.lang.management.ManagementFactory;
import java.lang.management.MemoryType;
import java.lang.reflect.Field;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;

/** The program that the daemon's tests host. Its first argument says how to behave. */
public class Subject {
    static final List<byte[]> kept = new ArrayList<>();
    static final List<String> names = new ArrayList<>();
    static volatile byte[] garbage;

    public static void main(String[] args) throws Exception {
        switch (args[0]) {
            case "idle" -> { }
            case "exit" -> {
                System.out.println("out");
                System.err.println("err");
                System.exit(Integer.parseInt(args[1]));
            }
            case "lines" -> {
                for (int line = 0; line < Integer.parseInt(args[1]); line++) {
                    System.out.println("line " + line);
                }
                return;
            }
            case "count-until" -> {
                int line = 0;
                while (!Files.exists(Path.of(args[1]))) {
                    System.out.println("line " + line++);
                    Thread.sleep(2);
                }
                System.out.println("total " + line);
                System.exit(7);
            }
            case "sign-in" -> {
                String pid = Path.of("/proc/self").toRealPath().getFileName() + "\n";
                Files.writeString(Path.of(args[1]), pid, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
            }
            case "hook" -> Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("hook ran")));
            case "stubborn" -> {
                Runtime.getRuntime().addShutdownHook(new Thread(Subject::sleep));
                startStubbornChild();
            }
            case "abandon" -> {
                startStubbornChild();
                return;
            }
            case "hold" -> {
                Random random = new Random(1);
                for (int megabyte = 0; megabyte < Integer.parseInt(args[1]); megabyte++) {
                    kept.add(new byte[1 << 20]);
                    random.nextBytes(kept.get(megabyte));
                }
            }
            case "objects" -> {
                // Each takes about 100 bytes in a dump, with its array and its place in the list.
                for (int count = 0; count < Integer.parseInt(args[1]) * 10_000; count++) {
                    names.add("customer " + count);
                }
            }
            case "beans" -> printBeans();
            case "churn" -> {
                System.out.println("ready");
                while (true) {
                    garbage = new byte[100_000];
                    Thread.sleep(2);
                }
            }
            case "leak" -> {
                while (true) {
                    kept.add(new byte[100_000]);
                }
            }
            case "crash" -> {
                Field field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
                field.setAccessible(true);
                Object unsafe = field.get(null);
                unsafe.getClass().getMethod("putLong", long.class, long.class).invoke(unsafe, 8L, 1L);
            }
            default -> throw new IllegalArgumentException(args[0]);
        }
        System.out.println("ready");
        sleep();
    }

    /** Prints the metrics that an agent would report: name, label and, where it holds still, value. */
    static void printBeans() {
        System.gc();
        for (var pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getType() == MemoryType.HEAP || pool.getName().equals("Metaspace")) {
                System.out.println("jvm_memory_pool_used_bytes|pool=\"" + pool.getName() + "\"|");
            }
        }
        for (var collector : ManagementFactory.getGarbageCollectorMXBeans()) {
            // The counters know of pauses only.
            if (!collector.getName().endsWith("Cycles")) {
                String label = "gc=\"" + collector.getName() + "\"";
                System.out.println("jvm_gc_collection_seconds_count|" + label + "|" + collector.getCollectionCount());
            }
        }
        var heap = ManagementFactory.getMemoryMXBean().getHeapMemoryUsage();
        System.out.println("jvm_memory_max_bytes|area=\"heap\"|" + heap.getMax());
        System.out.println("jvm_memory_committed_bytes|area=\"heap\"|" + heap.getCommitted());
        System.out.println("jvm_threads_current||" + ManagementFactory.getThreadMXBean().getThreadCount());
    }

    /** The child ignores SIGTERM and leaves the VM's session. */
    static void startStubbornChild() throws Exception {
        Process child = new ProcessBuilder("setsid", "sh", "-c", "trap '' TERM; echo; exec sleep 600").start();
        child.getInputStream().read();
        System.out.println("child " + child.pid());
    }

    static void sleep() {
        try {
            Thread.sleep(1_200_000);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }
}
