import static java.lang.StackWalker.Option.*;
import static support.Cases.show;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.Arrays;
import java.util.List;
import java.util.Set;
import java.util.concurrent.Callable;
import java.util.concurrent.locks.LockSupport;

/** Stack traces of throwables and threads, and StackWalker. */
public class StackTraces {
    static class Custom extends RuntimeException {
        @Override
        public Throwable fillInStackTrace() {
            return super.fillInStackTrace();
        }
    }

    static class Callee {
        static Class<?> caller() {
            return StackWalker.getInstance(RETAIN_CLASS_REFERENCE).getCallerClass();
        }
    }

    static Object below(int depth, Callable<Object> work) throws Exception {
        return depth == 0 ? work.call() : below(depth - 1, work);
    }

    static Object indirectly(Callable<Object> work) throws Throwable {
        MethodType type = MethodType.methodType(Object.class, int.class, Callable.class);
        Callable<Object> reflected = () -> StackTraces.class.getDeclaredMethod("below", int.class, Callable.class).invoke(null, 0, work);
        return MethodHandles.lookup().findStatic(StackTraces.class, "below", type).invoke(0, reflected);
    }

    static Object frames(StackWalker.Option... options) {
        return StackWalker.getInstance(Set.of(options)).walk(frames -> frames.map(String::valueOf).toList());
    }

    static void throwables() {
        show("without constructors", () -> new Custom().getStackTrace());
        show("through reflection and a handle", () -> indirectly(() -> new Error().getStackTrace()));
        show("limited depth", () -> below(1500, () -> new Error().getStackTrace().length));
        show("native", () -> {
            try {
                new Object().notify();
                return null;
            } catch (IllegalMonitorStateException thrown) {
                StackTraceElement top = thrown.getStackTrace()[0];
                return List.of(top, top.getLineNumber(), top.getModuleName(), top.getModuleVersion(), top.getFileName());
            }
        });
        Throwable moved = new Error();
        show("filled in again", () -> moved.fillInStackTrace().getStackTrace()[0]);
        show("loader", () -> moved.getStackTrace()[0].getClassLoaderName());
    }

    static void walks() {
        show("walk", () -> indirectly(() -> frames()));
        show("with reflection", () -> indirectly(() -> frames(SHOW_REFLECT_FRAMES)));
        show("with hidden", () -> frames(SHOW_HIDDEN_FRAMES));
        StackWalker walker = StackWalker.getInstance(RETAIN_CLASS_REFERENCE);
        show("frame", () -> walker.walk(frames -> frames.skip(1).findFirst()).map(frame -> List.of(frame.getDeclaringClass(),
            frame.getMethodType(), frame.getDescriptor(), frame.getByteCodeIndex(), frame.getLineNumber())));
        show("many batches", () -> below(300, () -> walker.walk(frames -> frames.mapToInt(frame -> frame.getLineNumber()).sum())));
        show("walks within a walk", () -> below(40, () -> walker.walk(outer ->
            outer.map(frame -> walker.walk(inner -> inner.count())).distinct().toList())));
        show("after its end", () -> walker.walk(frames -> frames).count());
        show("caller", () -> Callee.caller());
        show("reflective caller", () -> Callee.class.getDeclaredMethod("caller").invoke(null));
        show("caller by reference", () -> ((Callable<?>) Callee::caller).call());
    }

    static void threads() throws Exception {
        Thread parked = new Thread() {
            @Override
            public void run() {
                while (!isInterrupted()) LockSupport.park();
            }
        };
        show("not started", parked::getStackTrace);
        parked.start();
        while (parked.getState() != Thread.State.WAITING) Thread.yield();
        show("parked", parked::getStackTrace);
        show("among all", () -> Arrays.equals(Thread.getAllStackTraces().get(parked), parked.getStackTrace()));
        parked.interrupt();
        parked.join();
        show("ended", parked::getStackTrace);
        show("current", () -> Thread.currentThread().getStackTrace());
    }

    public static void main(String[] arguments) throws Exception {
        throwables();
        walks();
        threads();
    }
}
