import com.sun.tools.attach.VirtualMachine;
import javax.management.ObjectName;
import javax.management.remote.JMXConnectorFactory;
import javax.management.remote.JMXServiceURL;

/** Reads a bean of another process as jconsole does: through its local agent, started if it is not running. */
public class JmxClient {
    public static void main(String[] args) throws Exception {
        VirtualMachine target = VirtualMachine.attach(args[0]);
        System.out.println(target.getAgentProperties().containsKey("com.sun.management.jmxremote.localConnectorAddress"));
        try (var connector = JMXConnectorFactory.connect(new JMXServiceURL(target.startLocalManagementAgent()))) {
            var runtime = new ObjectName("java.lang:type=Runtime");
            System.out.println(connector.getMBeanServerConnection().getAttribute(runtime, "VmName"));
        }
    }
}
