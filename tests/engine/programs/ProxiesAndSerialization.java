import static support.Cases.show;

import java.io.*;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.util.*;
import java.util.function.IntSupplier;
import support.Assembler;

/** Dynamic proxies, and object streams with their generated constructors. */
public class ProxiesAndSerialization {
    interface Service {
        long add(int first, double second);
        void fail() throws IOException;
        void surprise();
        default String greet() { return "sum " + add(1, 2); }
    }

    static class Handler implements InvocationHandler, Serializable {
        public Object invoke(Object proxy, Method method, Object[] arguments) throws Throwable {
            return switch (method.getName()) {
                case "add" -> (long) ((Integer) arguments[0] + (Double) arguments[1]);
                case "greet" -> InvocationHandler.invokeDefault(proxy, method);
                case "toString" -> "a proxy";
                case "hashCode" -> null;
                default -> throw new IOException(method.getName());
            };
        }
    }

    static class Plain {
        int fromConstructor = 5;
    }

    static class Node extends Plain implements Serializable {
        static final Object WITH_INITIALIZER = new Object();
        final String name;
        transient int skipped = 1;
        Node next = this;
        double[] numbers = {1, Double.NaN};

        Node(String name) {
            this.name = name;
            fromConstructor = 6;
        }

        @Override
        public String toString() {
            return name + fromConstructor + skipped + (next == this) + Arrays.toString(numbers);
        }
    }

    record Pair(int left, List<Object> right) implements Serializable {}

    static byte[] write(Object object) throws IOException {
        ByteArrayOutputStream bytes = new ByteArrayOutputStream();
        try (ObjectOutputStream stream = new ObjectOutputStream(bytes)) {
            stream.writeObject(object);
        }
        return bytes.toByteArray();
    }

    public static Object copy(Object object) throws Exception {
        return new ObjectInputStream(new ByteArrayInputStream(write(object))).readObject();
    }

    public static void main(String[] arguments) throws Exception {
        Service service = (Service) Proxy.newProxyInstance(Service.class.getClassLoader(), new Class<?>[] {Service.class}, new Handler());
        show("default method", service::greet);
        show("declared", () -> { service.fail(); return null; });
        show("undeclared", () -> { service.surprise(); return null; });
        show("public interface", () -> Proxy.newProxyInstance(null, new Class<?>[] {Runnable.class}, new Handler()).getClass().getModule());
        for (Object object : List.of(new Node("n"), new Pair(1, List.of(Thread.State.NEW, 'c')), new TreeMap<>(Map.of(1, 2L)),
                new int[][] {{1}, null}, int.class, service)) {
            show("copy", () -> new Object[] {copy(object), Arrays.hashCode(write(object))});
        }
        show("lambda", () -> ((IntSupplier) copy((IntSupplier & Serializable) () -> arguments.length)).getAsInt());
        show("trace", () -> ((Throwable) copy(new Error())).getStackTrace()[0]);
        show("refused", () -> copy(new Plain()));
        show("default identifier", () -> ObjectStreamClass.lookup(Node.class).getSerialVersionUID());
        Assembler loader = new Assembler("""
            class Foreign public implements=java/io/Serializable
            method read(Ljava/io/ObjectInputStream;)Ljava/lang/Object; public static = aload 0;
              invokevirtual java/io/ObjectInputStream.readObject()Ljava/lang/Object;; areturn
            """);
        Class<?> foreign = loader.loadClass("Foreign");
        byte[] bytes = write(foreign.getConstructor().newInstance());
        show("by our loader", () -> new ObjectInputStream(new ByteArrayInputStream(bytes)).readObject());
        show("by the caller's loader", () -> foreign.getMethod("read", ObjectInputStream.class)
            .invoke(null, new ObjectInputStream(new ByteArrayInputStream(bytes))).getClass() == foreign);
    }
}
