// flags: -Djava.security.manager=allow
import static support.Cases.attempt;
import static support.Cases.show;

import java.security.*;
import java.util.PropertyPermission;
import support.Assembler;

/** The protection domains on the stack, as a security manager sees them. */
@SuppressWarnings("removal")
public class AccessControl {
    static final Permission WANTED = new PropertyPermission("wanted", "read");
    static final ProtectionDomain POWERLESS = new ProtectionDomain(null, new Permissions());

    static class Sandbox extends ClassLoader {
        Class<?> define(String source) {
            byte[] bytes = Assembler.assemble(source);
            return defineClass(null, bytes, 0, bytes.length, POWERLESS);
        }

        void sign(Class<?> type) {
            setSigners(type, new String[] {"signer"});
        }
    }

    static class Manager extends SecurityManager {
        Object context() {
            return getClassContext();
        }
    }

    static Void check() {
        AccessController.checkPermission(WANTED);
        return null;
    }

    public static void main(String[] arguments) throws Exception {
        Sandbox sandbox = new Sandbox();
        Class<?> guest = sandbox.define("""
            class Guest public
            method call(Ljava/lang/Runnable;)V public static = aload 0; invokeinterface java/lang/Runnable.run()V; return
            method internal()V public static = ldc x; instanceof sun/misc/Unsafe; pop; return
            """);
        sandbox.sign(guest);
        show("domain and signers", () -> new Object[] {guest.getProtectionDomain() == POWERLESS, guest.getSigners()});
        Policy.setPolicy(new Policy() {
            @Override
            public boolean implies(ProtectionDomain domain, Permission permission) {
                return true;
            }
        });
        java.lang.reflect.Method call = guest.getMethod("call", Runnable.class);
        PrivilegedAction<Void> action = AccessControl::check;
        AccessControlContext restricted = new AccessControlContext(new ProtectionDomain[] {POWERLESS});
        attempt("trusted", AccessControl::check);
        attempt("below a guest", () -> call.invoke(null, (Runnable) AccessControl::check));
        attempt("privileged", () -> call.invoke(null, (Runnable) () -> AccessController.doPrivileged(action)));
        attempt("with a context", () -> AccessController.doPrivileged(action, restricted));
        int refusals = 0;
        for (int i = 0; i < 3_000; i++) {
            try {
                AccessController.doPrivileged(action, i % 3 == 0 ? restricted : null);
            } catch (AccessControlException refused) {
                refusals++;
            }
        }
        System.out.println("refusals when hot: " + refusals);
        Thread[] heir = new Thread[1];
        call.invoke(null, (Runnable) () -> heir[0] = new Thread(() -> attempt("inherited", AccessControl::check)));
        heir[0].start();
        heir[0].join();
        Manager manager = new Manager();
        show("class context", () -> Manager.class.getDeclaredMethod("context").invoke(manager));
        System.setSecurityManager(manager);
        show("restricted package", () -> guest.getMethod("internal").invoke(null));
    }
}
