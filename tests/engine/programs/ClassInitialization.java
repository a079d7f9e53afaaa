import static support.Cases.attempt;
import static support.Cases.show;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.concurrent.CountDownLatch;

/** What triggers initialisation, in which order it runs, and what follows a failure (JVMS 5.5). */
public class ClassInitialization {
    static int note(String name) {
        System.out.println("  initialising " + name);
        return name.length();
    }

    interface Plain { int PLAIN = note("Plain"); }
    interface Root { int ROOT = note("Root"); default void root() {} }
    interface Middle extends Root, Plain { int MIDDLE = note("Middle"); }
    interface WithBody extends Middle { int BODY = note("WithBody"); private void body() {} }
    static class Base { static int base = note("Base"); }
    static class Derived extends Base implements WithBody { static { note("Derived"); } }

    interface Above { int ABOVE = note("Above"); default void above() {} }
    interface Below extends Above { int BELOW = note("Below"); }
    static class Declarer { static int field = note("Declarer"); }
    static class Inheritor extends Declarer { static { note("Inheritor"); } }
    static class Untouched { static final String CONSTANT = "constant"; static { note("Untouched"); } }
    static class ByHandle { static { note("ByHandle"); } static void run() {} }
    static class ByField { static int field = note("ByField"); }

    static class First { static int value = Second.value + 1; }
    static class Second { static int value = First.value + 10; }
    static class Early {
        static final Object SEEN = peek();
        static final long NUMBER = 1L << 40;
        static final String TEXT = "text";
        static int later = 5;

        static Object peek() {
            try {
                return Early.class.getDeclaredField("NUMBER").get(null) + " " + Early.class.getDeclaredField("TEXT").get(null) + " " + later;
            } catch (ReflectiveOperationException impossible) {
                throw new AssertionError(impossible);
            }
        }
    }

    static class Throws { static int value = Integer.parseInt("x"); }
    static class BelowThrows extends Throws { static { note("BelowThrows"); } }
    static class Errs { static { if (true) throw new AssertionError("as it is"); } }
    static class Escapes {
        static { escaped = new Escapes(); if (true) throw new IllegalStateException(); }
        static int helper() { return 1; }
        int own() { return 2; }
        int callHelper() { return helper(); }
    }
    static Escapes escaped;

    static final CountDownLatch STARTED = new CountDownLatch(1);
    static class Slow {
        static int value;
        static int read() { return value; }
        static {
            // The initialising thread's own calls must not open the way for others.
            for (int i = 0; i < 300; i++) value = peek();
            STARTED.countDown();
            try {
                Thread.sleep(50);
            } catch (InterruptedException interrupted) {
                throw new AssertionError(interrupted);
            }
            value = 42;
        }
    }

    static int peek() {
        return Slow.read() + Slow.value;
    }

    public static void main(String[] arguments) throws Throwable {
        attempt("superclasses, then interfaces with bodies", () -> new Derived());
        show("an interface alone", () -> Below.BELOW);
        show("only the declarer", () -> Inheritor.field);
        show("no triggers", () -> Untouched.CONSTANT + new Untouched[1].length + (new Object() instanceof Untouched)
            + Untouched.class.getDeclaredFields().length + Class.forName("ClassInitialization$Untouched", false, Untouched.class.getClassLoader())
            + Class.forName("[LClassInitialization$Untouched;"));
        show("forName", () -> Class.forName("ClassInitialization$Untouched"));
        MethodHandle handle = MethodHandles.lookup().findStatic(ByHandle.class, "run", MethodType.methodType(void.class));
        System.out.println("handle found");
        attempt("handle called", () -> handle.invoke());
        show("reflected field", () -> ByField.class.getDeclaredField("field").get(null));
        show("circle", () -> First.value + " " + Second.value);
        show("constant values come first", () -> Early.SEEN);
        for (int round = 0; round < 2; round++) {
            show("exception", () -> Throws.value);
            show("subclass", () -> new BelowThrows());
            show("error", () -> new Errs());
            show("escaping instance", () -> Escapes.helper());
        }
        show("its instance method", () -> escaped.own());
        show("its static method", () -> escaped.callHelper());

        Thread initializer = new Thread(ClassInitialization::peek);
        initializer.start();
        STARTED.await();
        Thread.currentThread().interrupt();
        show("waits for another thread", () -> peek() + " " + Thread.interrupted());
    }
}
