// flags: -Xbatch
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodHandles.Lookup.ClassOption;
import java.lang.invoke.MethodType;
import java.lang.ref.Reference;
import java.lang.ref.WeakReference;
import java.lang.reflect.Array;
import support.Assembler;

/** A class goes when nothing refers to it or its loader, and not before. */
public class ClassUnloading {
    static final String SOURCE = """
        class Plugin public implements=java/lang/Runnable
        field kept:Ljava/lang/Object; static
        method <clinit>()V static = make Plugin; putstatic Plugin.kept:Ljava/lang/Object;; return
        method run()V public = return
        method fail()Ljava/lang/Object; public static = make java/lang/Error; areturn
        """;

    interface Holder {
        Object hold(Class<?> plugin) throws Throwable;
    }

    static Object held;

    static boolean isGone(Reference<?> reference) {
        System.gc();
        return reference.refersTo(null);
    }

    static Reference<?> load(Holder holder) throws Throwable {
        Class<?> plugin = new Assembler(SOURCE).loadClass("Plugin");
        Runnable instance = (Runnable) plugin.getConstructor().newInstance();
        for (int i = 0; i < 1000; i++) instance.run();
        held = holder.hold(plugin);
        return new WeakReference<>(plugin);
    }

    static void check(String label, Holder holder) throws Throwable {
        // On a thread of its own, since a compiled frame keeps alive the classes that its code has inlined.
        Reference<?>[] loaded = {null};
        Thread loader = new Thread(() -> {
            try {
                loaded[0] = load(holder);
            } catch (Throwable thrown) {
                throw new AssertionError(thrown);
            }
        });
        loader.start();
        loader.join();
        Reference<?> reference = loaded[0];
        boolean early = isGone(reference);
        held = null;
        System.out.println(label + ": gone while held " + early + ", afterwards " + isGone(reference));
    }

    static Reference<?> hidden(ClassOption... options) throws Exception {
        return new WeakReference<>(MethodHandles.lookup().defineHiddenClass(Assembler.assemble("class Brief"), true, options).lookupClass());
    }

    public static void main(String[] arguments) throws Throwable {
        check("nothing", plugin -> null);
        check("loader", Class::getClassLoader);
        check("instance", plugin -> plugin.getConstructor().newInstance());
        check("empty array", plugin -> Array.newInstance(plugin, 0, 0));
        check("array class", Class::arrayType);
        check("method", plugin -> plugin.getMethod("run"));
        check("method handle", plugin -> MethodHandles.publicLookup().findStatic(plugin, "fail", MethodType.methodType(Object.class)));
        check("stack trace", plugin -> plugin.getMethod("fail").invoke(null));
        check("subclass", plugin -> new Assembler("child", plugin.getClassLoader(), "class Sub extends=Plugin").loadClass("Sub"));
        System.out.println("hidden: " + isGone(hidden()) + ", strong: " + isGone(hidden(ClassOption.STRONG)));
    }
}
