import com.sun.management.GarbageCollectionNotificationInfo;
import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.*;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import java.util.concurrent.*;
import javax.management.*;
import javax.management.openmbean.CompositeData;

/** Prints facts from the management beans that hold on any correct VM with the serial collector. */
public class Beans {
    public static void main(String[] args) throws Exception {
        runtime();
        memory();
        notifications();
        threads();
        diagnostics();
        everyAttribute();
    }

    static void show(Object... parts) {
        System.out.println(Arrays.deepToString(parts));
    }

    static void attempt(Callable<?> action) {
        try {
            show(action.call());
        } catch (Exception e) {
            show(e.getClass());
        }
    }

    static void runtime() throws Exception {
        RuntimeMXBean runtime = ManagementFactory.getRuntimeMXBean();
        long now = System.currentTimeMillis();
        show(runtime.getInputArguments(), runtime.getPid() == ProcessHandle.current().pid());
        show(runtime.getUptime() > 0, Math.abs(runtime.getStartTime() + runtime.getUptime() - now) < 10_000);
        ClassLoadingMXBean classes = ManagementFactory.getClassLoadingMXBean();
        long before = classes.getTotalLoadedClassCount();
        Class.forName("Actions");
        show(before > 400, classes.getTotalLoadedClassCount() > before, classes.isVerbose());
        show(ManagementFactory.getCompilationMXBean().getTotalCompilationTime() >= 0);
    }

    static void memory() {
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getName().startsWith("Code")) continue;
            show(pool.getName(), pool.getType(), pool.getMemoryManagerNames(), pool.isUsageThresholdSupported(),
                    pool.isCollectionUsageThresholdSupported(), pool.getUsage().getUsed() <= pool.getPeakUsage().getUsed());
            if (pool.getType() == MemoryType.HEAP) show(pool.getUsage().getInit(), pool.getUsage().getMax());
        }
        MemoryMXBean memory = ManagementFactory.getMemoryMXBean();
        show(memory.getHeapMemoryUsage().getMax() == Runtime.getRuntime().maxMemory(), memory.isVerbose());
        show(memory.getHeapMemoryUsage().getUsed() > 0, memory.getNonHeapMemoryUsage().getUsed() > 0);
        for (var collector : ManagementFactory.getPlatformMXBeans(com.sun.management.GarbageCollectorMXBean.class)) {
            long before = collector.getCollectionCount();
            if (collector.getName().equals("Copy")) Target.churn();
            else System.gc();
            var last = collector.getLastGcInfo();
            show(collector.getName(), collector.getMemoryPoolNames(), collector.getCollectionCount() > before);
            show(last.getId() == collector.getCollectionCount(), last.getEndTime() >= last.getStartTime(),
                    last.getMemoryUsageAfterGc().get("Eden Space").getUsed(), last.get("GcThreadCount"));
        }
    }

    static void notifications() throws Exception {
        BlockingQueue<Notification> queue = new LinkedBlockingQueue<>();
        NotificationListener listener = (notification, unused) -> queue.add(notification);
        NotificationEmitter full = (NotificationEmitter) ManagementFactory.getGarbageCollectorMXBeans().get(1);
        full.addNotificationListener(listener, null, null);
        System.gc();
        var info = GarbageCollectionNotificationInfo.from((CompositeData) queue.poll(30, TimeUnit.SECONDS).getUserData());
        show(info.getGcName(), info.getGcAction(), info.getGcCause());
        full.removeNotificationListener(listener);

        ((NotificationEmitter) ManagementFactory.getMemoryMXBean()).addNotificationListener(listener, null, null);
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (!pool.getName().equals("Tenured Gen")) continue;
            for (Runnable arm : List.<Runnable>of(() -> pool.setUsageThreshold(1), () -> pool.setCollectionUsageThreshold(1))) {
                arm.run();
                System.gc();
                show(queue.poll(30, TimeUnit.SECONDS).getType());
            }
            show(pool.getUsageThresholdCount(), pool.getCollectionUsageThresholdCount(), pool.isUsageThresholdExceeded());
        }
    }

    static void threads() throws Exception {
        var threads = (com.sun.management.ThreadMXBean) ManagementFactory.getThreadMXBean();
        show(threads.findDeadlockedThreads(), threads.isThreadContentionMonitoringEnabled(), threads.getThreadInfo(99_999));
        threads.setThreadContentionMonitoringEnabled(true);
        long started = threads.getTotalStartedThreadCount();
        Target.block();
        show(threads.getTotalStartedThreadCount() - started, threads.getThreadCount() == threads.getAllThreadIds().length);
        for (long[] ids : List.of(threads.findMonitorDeadlockedThreads(), threads.findDeadlockedThreads())) {
            show(Arrays.stream(threads.getThreadInfo(ids)).map(ThreadInfo::getThreadName).sorted().toList());
        }
        for (ThreadInfo info : threads.dumpAllThreads(true, true)) {
            if (!info.getThreadName().startsWith("case-")) continue;
            show(info.getThreadName(), info.getThreadState(), info.getLockOwnerName(), info.getStackTrace()[0]);
            show(info.getLockInfo() == null ? null : info.getLockInfo().getClassName(), info.getLockedSynchronizers().length);
            for (MonitorInfo held : info.getLockedMonitors()) show(held.getClassName(), held.getLockedStackFrame());
            show(info.getBlockedCount() + info.getWaitedCount() > 0, info.getBlockedTime() + info.getWaitedTime() > 100);
        }
        long id = Thread.currentThread().getId(), allocated = threads.getThreadAllocatedBytes(id);
        Target.churn();
        show((threads.getThreadAllocatedBytes(id) - allocated) / 10_000_000, threads.getThreadInfo(id, 2).getStackTrace().length);
        show(threads.getCurrentThreadCpuTime() > 0, threads.getThreadUserTime(id) >= 0, threads.getThreadCpuTime(99_999));
    }

    static void diagnostics() throws Exception {
        HotSpotDiagnosticMXBean diagnostic = ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
        diagnostic.setVMOption("HeapDumpOnOutOfMemoryError", "true");
        diagnostic.setVMOption("HeapDumpPath", "/somewhere");
        diagnostic.setVMOption("MaxHeapFreeRatio", "80");
        for (String name : "HeapDumpOnOutOfMemoryError HeapDumpPath MaxHeapFreeRatio MaxHeapSize MaxRAMPercentage No".split(" ")) {
            attempt(() -> diagnostic.getVMOption(name));
        }
        attempt(() -> { diagnostic.setVMOption("MinHeapFreeRatio", "90"); return "set"; });
        show(diagnostic.getDiagnosticOptions().stream().anyMatch(option -> option.getName().equals("HeapDumpPath")));
        Path dump = Path.of(System.getenv("SCRATCH"), ProcessHandle.current().pid() + ".hprof");
        for (int i = 0; i < 2; i++) attempt(() -> { diagnostic.dumpHeap(dump.toString(), true); return Files.size(dump) > 100_000; });
        Object text = ManagementFactory.getPlatformMBeanServer().invoke(new ObjectName("com.sun.management:type=DiagnosticCommand"),
                "threadPrint", new Object[] {new String[] {"-l"}}, new String[] {String[].class.getName()});
        show(text.toString().contains("Found 2 deadlocks."));
    }

    static void everyAttribute() throws Exception {
        MBeanServer server = ManagementFactory.getPlatformMBeanServer();
        for (ObjectName name : new TreeSet<>(server.queryNames(new ObjectName("java.lang:*"), null))) {
            if (name.toString().contains("Code")) continue;
            String[] attributes = Arrays.stream(server.getMBeanInfo(name).getAttributes()).map(MBeanFeatureInfo::getName).toArray(String[]::new);
            show(name, server.getAttributes(name, attributes).size());
        }
    }
}
