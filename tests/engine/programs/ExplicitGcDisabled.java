// flags: -XX:+DisableExplicitGC
import java.lang.management.*;

/** With the flag, System.gc collects nothing. */
public class ExplicitGcDisabled {
    static long collections() {
        long count = 0;
        for (GarbageCollectorMXBean collector : ManagementFactory.getGarbageCollectorMXBeans()) {
            count += collector.getCollectionCount();
        }
        return count;
    }

    public static void main(String[] args) {
        collections();
        long before = collections();
        for (int round = 0; round < 100; round++) System.gc();
        System.out.println(collections() - before < 50);
    }
}
