import java.io.File;
import org.graalvm.visualvm.lib.jfluid.heap.*;

/** Prints the id, size and retained size of each of Tomcat's objects in a dump, according to VisualVM's library. */
public class Retained {
    public static void main(String[] args) throws Exception {
        for (JavaClass type : HeapFactory.createHeap(new File(args[0])).getAllClasses()) {
            if (!type.getName().startsWith("org.apache.")) continue;
            for (Instance object : type.getInstances()) {
                if (object.getNearestGCRootPointer() == null) continue;
                System.out.println(object.getInstanceId() + " " + object.getSize() + " " + object.getRetainedSize() + " " + type.getName());
            }
        }
    }
}
