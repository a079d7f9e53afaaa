import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryType;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.Random;
import java.util.concurrent.atomic.AtomicReferenceArray;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import javax.management.ObjectName;

/** Does to the heap what its arguments say, each a word or {@code word:number}. Runs on JDK 8 too. */
public class Script {
    /** Young, then old. */
    static final List<GarbageCollectorMXBean> COLLECTORS = ManagementFactory.getGarbageCollectorMXBeans().stream()
            .sorted(Comparator.comparing(collector -> collector.getName().contains("MarkSweep")))
            .collect(Collectors.toList());
    static final List<Object> KEPT = new ArrayList<>();
    static volatile Object sink;

    public static class Unloadable {}

    static final class Node {
        final int depth;
        Node next;

        Node(Node next) {
            this.next = next;
            depth = next == null ? 0 : next.depth + 1;
        }
    }

    public static void main(String[] script) throws Exception {
        for (String step : script) {
            String[] parts = step.split(":");
            run(parts[0], parts.length > 1 ? Integer.parseInt(parts[1]) : 0);
        }
    }

    static void run(String command, int number) throws Exception {
        switch (command) {
            case "gc": System.gc(); break;
            case "young": causeYoungCollections(number); break;
            case "keep": keep(number, 1024); break;
            case "keep-large": keep(number, 64 * 1024); break;
            case "keep-humongous": keep(number, 1 << 20); break;
            case "thin": IntStream.range(0, KEPT.size() / 2).forEach(index -> KEPT.set(2 * index, null)); break;
            case "drop": KEPT.clear(); break;
            case "array": sink = new byte[number << 20]; sink = null; break;
            case "leak": leak(); break;
            case "hide": Hiding.run(number); break;
            case "overwrite": Overwritten.run(); break;
            case "weakly": System.out.println("weakly-held " + heldWeaklyAfterCollection()); break;
            case "trade": trade(number); break;
            case "relink": System.out.println("code-size " + codeSizeOfRelinking(number)); break;
            case "load": loadAndForget(number); break;
            case "CMSTriggerInterval":
            case "CMSWaitDuration":
            case "CMSAbortablePrecleanWaitMillis":
                ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).setVMOption(command, "" + number);
                break;
            case "sleep": Thread.sleep(number); break;
            case "await-cycles": awaitCycles(number); break;
            case "await-pause":
                ByteBuffer pauses = counter("sun.gc.collector.1.invocations");
                await(() -> pauses.getLong(0) > 0);
                break;
            case "dump": System.out.println("dump " + dumpedMegabytes(number != 0)); break;
            case "names": printNames(); break;
            case "regions":
                ObjectName commands = new ObjectName("com.sun.management:type=DiagnosticCommand");
                System.out.print(ManagementFactory.getPlatformMBeanServer().invoke(commands, "gcRegionMap", null, null));
                break;
            case "period":
                ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class)
                        .setVMOption("G1PeriodicGCInterval", Integer.toString(number));
                break;
            case "churn-classes": System.out.println("most-metaspace " + churnClasses(number)); break;
            case "await-shrinking": await(() -> Runtime.getRuntime().totalMemory() >> 20 <= number); break;
            case "beans": printBeans(); break;
            case "await-collection": await(() -> COLLECTORS.get(0).getCollectionCount() > 0); break;
            case "soft-max":
                ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class)
                        .setVMOption("SoftMaxHeapSize", Integer.toString(number << 20));
                break;
            case "resident":
                String pages = Files.readAllLines(Paths.get("/proc/self/statm")).get(0).split(" ")[1];
                System.out.println("resident " + (Long.parseLong(pages) >> 8));
                break;
            case "threads": System.out.println("threads " + countCollectingThreads()); break;
            case "young-size": System.out.println("young-size " + youngMegabytes()); break;
            case "old-used": System.out.println("old-used " + (oldPool().getUsage().getUsed() >> 20)); break;
            case "old-count": System.out.println("old-count " + COLLECTORS.get(1).getCollectionCount()); break;
            case "unloaded":
                System.out.println("unloaded " + ManagementFactory.getClassLoadingMXBean().getUnloadedClassCount());
                break;
            default: throw new IllegalArgumentException(command);
        }
    }

    static void causeYoungCollections(int count) {
        long goal = COLLECTORS.get(0).getCollectionCount() + count;
        while (COLLECTORS.get(0).getCollectionCount() < goal) {
            sink = new byte[16 * 1024];
        }
    }

    static void keep(int megabytes, int pieceSize) {
        for (int index = 0; index < (megabytes << 20) / pieceSize; index++) {
            KEPT.add(new byte[pieceSize - 16]);
        }
    }

    /** Leaks slowly among much garbage, so that each full collection frees a little. */
    static void leak() {
        Node list = null;
        try {
            while (true) {
                list = new Node(list);
                sink = new byte[16];
            }
        } catch (OutOfMemoryError error) {
            list = null;
            System.out.println(error.getMessage());
        }
    }

    /** Four threads swap, lengthen and check lists, many of which have grown old. */
    static void trade(int thousands) {
        AtomicReferenceArray<Node> market = new AtomicReferenceArray<>(20_000);
        Thread[] threads = new Thread[4];
        for (int index = 0; index < threads.length; index++) {
            Random random = new Random(index);
            threads[index] = new Thread(() -> {
                Node held = null;
                for (int round = 0; round < thousands * 1000; round++) {
                    held = market.getAndSet(random.nextInt(market.length()), held);
                    for (Node node = held; node != null; node = node.next) {
                        if (node.depth != (node.next == null ? 0 : node.next.depth + 1)) {
                            Runtime.getRuntime().halt(3);
                        }
                    }
                    held = new Node(held != null && held.depth < 10 ? held : null);
                    sink = new byte[64];
                }
            });
            threads[index].start();
        }
        await(() -> Stream.of(threads).noneMatch(Thread::isAlive));
    }

    /** Stores young objects into an old one, and returns how much code was compiled for that. */
    static long codeSizeOfRelinking(int thousands) {
        MemoryPoolMXBean code = ManagementFactory.getMemoryPoolMXBeans().stream()
                .filter(pool -> pool.getName().startsWith("Code")).findAny().get();
        Node[] table = new Node[20_000];
        System.gc();
        long before = code.getUsage().getUsed();
        for (int round = 0; round < thousands * 1000; round++) {
            for (int offset = 0; offset < 4; offset++) {
                table[(round * 31 + offset * 5000) % table.length] = new Node(null);
            }
            sink = table[round % table.length];
            table[0] = table[1];
            table[2] = table[3];
        }
        return code.getUsage().getUsed() - before;
    }

    /** The classes are dropped only once they are old. */
    static void loadAndForget(int count) throws Exception {
        URL[] path = {Script.class.getProtectionDomain().getCodeSource().getLocation()};
        for (int index = 0; index < count; index++) {
            try (URLClassLoader loader = new URLClassLoader(path, null)) {
                KEPT.add(loader.loadClass("Script$Unloadable").getConstructor().newInstance());
            }
        }
        causeYoungCollections(2);
        KEPT.clear();
    }

    /** Drops classes, pausing for each cycle that this starts. Returns the most megabytes that they took. */
    static long churnClasses(int thousands) throws Exception {
        URL file = Script.class.getResource("Script$Unloadable.class");
        byte[] bytes = Files.readAllBytes(Paths.get(file.toURI()));
        ByteBuffer young = counter("sun.gc.collector.0.invocations"), pauses = counter("sun.gc.collector.2.invocations");
        for (int count = 0; count < thousands * 1000; count++) {
            new ClassLoader(null) {
                {
                    defineClass(null, bytes, 0, bytes.length);
                }
            };
            await(() -> pauses.getLong(0) >= 2 * young.getLong(0));
        }
        return ManagementFactory.getMemoryPoolMXBeans().stream().filter(pool -> pool.getName().equals("Metaspace"))
                .findAny().get().getPeakUsage().getUsed() >> 20;
    }

    static int heldWeaklyAfterCollection() {
        WeakReference<Object> reference = new WeakReference<>(new Object());
        KEPT.add(reference.get());
        causeYoungCollections(1);
        KEPT.clear();
        System.gc();
        return reference.get() == null ? 0 : 1;
    }

    static void awaitCycles(int count) {
        long goal = COLLECTORS.get(1).getCollectionCount() + count;
        await(() -> COLLECTORS.get(1).getCollectionCount() >= goal);
    }

    static void await(BooleanSupplier condition) {
        while (!condition.getAsBoolean()) {
            LockSupport.parkNanos(2_000_000);
        }
    }

    static Stream<MemoryPoolMXBean> heapPools() {
        return ManagementFactory.getMemoryPoolMXBeans().stream().filter(pool -> pool.getType() == MemoryType.HEAP);
    }

    static MemoryPoolMXBean oldPool() {
        return heapPools().filter(pool -> pool.getName().endsWith("Gen")).findAny().get();
    }

    static long youngMegabytes() throws Exception {
        return counter("sun.gc.generation.0.capacity").getLong(0) >> 20;
    }

    static long countCollectingThreads() throws Exception {
        long count = 0;
        for (String task : Paths.get("/proc/self/task").toFile().list()) {
            count += Files.readAllLines(Paths.get("/proc/self/task", task, "comm")).get(0).startsWith("GC Thread") ? 1 : 0;
        }
        return count;
    }

    static long dumpedMegabytes(boolean onlyLive) throws Exception {
        Path folder = Files.createTempDirectory("dump"), file = folder.resolve("heap.hprof");
        ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).dumpHeap(file.toString(), onlyLive);
        long size = Files.size(file);
        Files.delete(file);
        Files.delete(folder);
        return size >> 20;
    }

    static void printNames() throws Exception {
        heapPools().map(MemoryPoolMXBean::getName).sorted().forEach(System.out::println);
        for (GarbageCollectorMXBean collector : COLLECTORS) {
            System.out.println(collector.getName());
        }
        for (String name : new String[] {"collector.0", "collector.1", "policy"}) {
            String text = StandardCharsets.ISO_8859_1.decode(counter("sun.gc." + name + ".name")).toString();
            System.out.println(text.substring(0, text.indexOf(0)));
        }
    }

    /** The collectors with their pools and counts, and the counters of those that work concurrently. */
    static void printBeans() throws Exception {
        for (GarbageCollectorMXBean collector : ManagementFactory.getGarbageCollectorMXBeans()) {
            String pools = String.join(", ", collector.getMemoryPoolNames());
            System.out.println(collector.getName() + ": " + pools + ": " + collector.getCollectionCount());
        }
        heapPools().map(pool -> pool.getName() + " " + pool.getUsage().getMax()).sorted().forEach(System.out::println);
        for (String name : new String[] {"collector.2", "generation.1", "generation.1.space.0"}) {
            String text = StandardCharsets.ISO_8859_1.decode(counter("sun.gc." + name + ".name")).toString();
            System.out.println(text.substring(0, text.indexOf(0)));
        }
        System.out.println(counter("sun.gc.collector.2.invocations").getLong(0));
    }

    /** The live bytes of one of this VM's counters. */
    static ByteBuffer counter(String name) throws Exception {
        String pid = Paths.get("/proc/self").toRealPath().getFileName().toString();
        Path path = Paths.get("/tmp/hsperfdata_" + System.getProperty("user.name"), pid);
        try (FileChannel file = FileChannel.open(path)) {
            ByteBuffer all = file.map(FileChannel.MapMode.READ_ONLY, 0, file.size()).order(ByteOrder.nativeOrder());
            // An entry's name follows a header of 20 bytes, whose last word is the offset of the value.
            int entry = StandardCharsets.ISO_8859_1.decode(all.duplicate()).toString().indexOf(name + "\0") - 20;
            // JDK 8 lacks the overload that returns a ByteBuffer.
            ((Buffer) all).position(entry + all.getInt(entry + 16));
            return all.slice().order(ByteOrder.nativeOrder());
        }
    }
}
