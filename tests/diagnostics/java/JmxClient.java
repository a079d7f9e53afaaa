import static java.lang.management.ManagementFactory.getPlatformMXBean;
import static java.lang.management.ManagementFactory.getPlatformMXBeans;

import com.sun.management.GarbageCollectionNotificationInfo;
import com.sun.tools.attach.VirtualMachine;
import java.lang.management.*;
import java.util.concurrent.*;
import javax.management.*;
import javax.management.openmbean.CompositeData;
import javax.management.remote.JMXConnectorFactory;
import javax.management.remote.JMXServiceURL;

/** Watches another process as jconsole does: at a URL, or through a pid's local agent, started if it is not running. */
public class JmxClient {
    public static void main(String[] args) throws Exception {
        String url = args[0].startsWith("service:") ? args[0] : localAgent(args[0]);
        try (var connector = JMXConnectorFactory.connect(new JMXServiceURL(url))) {
            MBeanServerConnection beans = connector.getMBeanServerConnection();
            System.out.println(getPlatformMXBean(beans, RuntimeMXBean.class).getVmName());
            ThreadInfo main = getPlatformMXBean(beans, ThreadMXBean.class).getThreadInfo(1, Integer.MAX_VALUE);
            StackTraceElement first = main.getStackTrace()[main.getStackTrace().length - 1];
            System.out.println(main.getThreadName() + " runs " + first.getClassName() + "." + first.getMethodName());
            awaitCollection(beans);
        }
    }

    static String localAgent(String pid) throws Exception {
        VirtualMachine target = VirtualMachine.attach(pid);
        System.out.println(target.getAgentProperties().containsKey("com.sun.management.jmxremote.localConnectorAddress"));
        return target.startLocalManagementAgent();
    }

    static void awaitCollection(MBeanServerConnection beans) throws Exception {
        var requested = new CompletableFuture<String>();
        NotificationListener listener = (notification, unused) -> {
            String cause = GarbageCollectionNotificationInfo.from((CompositeData) notification.getUserData()).getGcCause();
            if (cause.startsWith("System")) requested.complete(cause);
        };
        for (var collector : getPlatformMXBeans(beans, GarbageCollectorMXBean.class)) {
            beans.addNotificationListener(collector.getObjectName(), listener, null, null);
        }
        getPlatformMXBean(beans, MemoryMXBean.class).gc();
        System.out.println("notified of " + requested.get(60, TimeUnit.SECONDS));
    }
}
