import java.io.File;
import java.util.List;
import org.graalvm.visualvm.lib.jfluid.heap.*;

/** Checks a dump with VisualVM's library, and prints the instances of each class. */
public class ReadDump {
    public static void main(String[] args) throws Exception {
        Heap heap = HeapFactory.createHeap(new File(args[0]));
        boolean mainHasItsStack = false;
        for (GCRoot root : heap.getGCRoots()) {
            check(root.getInstance() != null, "a root names no object");
            if (!(root instanceof ThreadObjectGCRoot thread)) continue;
            for (StackTraceElement frame : thread.getStackTrace()) {
                mainHasItsStack |= frame.getMethodName().equals("main") && frame.getLineNumber() > 0;
            }
        }
        check(mainHasItsStack, "no thread is in main");
        JavaClass target = heap.getJavaClassByName("Target");
        if (target != null) checkChain((Instance) target.getValueOfStaticField("chain"));
        for (JavaClass type : heap.getAllClasses()) {
            if (type.getInstancesCount() > 0) System.out.println(type.getName() + " " + type.getInstancesCount());
        }
    }

    static void checkChain(Instance node) {
        check(node.getNearestGCRootPointer() != null, "the chain has no path to a root");
        for (int expected = 12_344; expected >= 0; expected--) {
            check(node.getValueOfField("number").equals(expected), "a wrong int");
            var payload = (PrimitiveArrayInstance) node.getValueOfField("payload");
            check(payload.getValues().equals(List.of(Long.toString(0x0102030405060708L))), "a wrong long");
            node = (Instance) node.getValueOfField("previous");
        }
        check(node == null, "the chain is too long");
    }

    static void check(boolean holds, String otherwise) {
        if (!holds) throw new AssertionError(otherwise);
    }
}
