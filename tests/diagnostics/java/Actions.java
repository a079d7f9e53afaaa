import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;
import java.lang.ref.SoftReference;
import java.util.ArrayList;
import java.util.List;

/** Does what each argument says. */
public class Actions {
    public static void main(String[] args) throws Exception {
        for (String arg : args) {
            String[] words = arg.split(":", 2);
            switch (words[0]) {
                case "print" -> System.out.println(words[1]);
                case "property" -> System.out.println(System.getProperty(words[1]));
                case "flag" -> System.out.println(ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class).getVMOption(words[1]).getValue());
                case "heap" -> System.out.println(Runtime.getRuntime().maxMemory());
                case "processors" -> System.out.println(Runtime.getRuntime().availableProcessors());
                case "assertions" -> System.out.println(Actions.class.desiredAssertionStatus());
                case "open" -> System.out.println(String.class.getDeclaredField("value").trySetAccessible());
                case "throw" -> throw new IllegalStateException("thrown");
                case "null" -> measure(null);
                case "soft" -> System.out.println(outlastsCollections(new SoftReference<>(new Object())));
                case "exit" -> System.exit(Integer.parseInt(words[1]));
                case "hook" -> Runtime.getRuntime().addShutdownHook(new Thread(() -> System.out.println("hook")));
                case "outlive" -> outlive(Thread.currentThread());
                case "churn" -> Target.churn();
                case "gc" -> System.gc();
                case "exhaust" -> exhaust();
                case "crash" -> crash();
                default -> throw new IllegalArgumentException(arg);
            }
        }
    }

    static int measure(String text) {
        return text.length();
    }

    static boolean outlastsCollections(SoftReference<Object> reference) throws InterruptedException {
        for (int i = 0; i < 3; i++) {
            Thread.sleep(2);
            System.gc();
        }
        return reference.get() != null;
    }

    static void outlive(Thread main) {
        new Thread(() -> {
            try {
                main.join();
                System.out.println("outlived main");
            } catch (InterruptedException e) {
                throw new IllegalStateException(e);
            }
        }).start();
    }

    static void exhaust() {
        try {
            List<long[]> hoard = new ArrayList<>();
            while (true) hoard.add(new long[10_000]);
        } catch (OutOfMemoryError e) {
            System.out.println("caught " + e.getMessage());
        }
    }

    static void crash() throws Exception {
        var field = Class.forName("sun.misc.Unsafe").getDeclaredField("theUnsafe");
        field.setAccessible(true);
        field.getType().getMethod("putAddress", long.class, long.class).invoke(field.get(null), 8L, 0L);
    }
}
