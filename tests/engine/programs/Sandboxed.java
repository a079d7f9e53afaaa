import static support.Cases.show;

import java.security.AccessController;
import java.security.PrivilegedAction;

/** Under a security manager, the JDK's modules reach their own internals and the program does not. */
@SuppressWarnings("removal")
public class Sandboxed {
    public static void main(String[] args) {
        System.setSecurityManager(new SecurityManager());
        show("a platform module", () -> java.net.http.HttpRequest.newBuilder(java.net.URI.create("http://host/")).build());
        show("its internals", () -> Class.forName("jdk.internal.net.http.HttpRequestImpl"));
        show("a property", () -> System.getProperty("user.home"));
        show("privileged", () -> AccessController.doPrivileged((PrivilegedAction<?>) () -> System.getenv("HOME")));
        show("members", () -> String.class.getDeclaredFields());
        show("a loader", () -> new ClassLoader() {}.getName());
    }
}
