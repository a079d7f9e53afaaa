import static support.Cases.attempt;
import static support.Cases.show;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;
import support.Assembler;

/** Delegation, one name in two loaders, and loader constraints. */
public class ClassLoaders {
    static final String PROVIDER = """
        class Shared public
        class Provider public
        field value:LShared; public static
        method take(LShared;)V public static = return
        method give()LShared; public = make Shared; areturn
        method create()Ljava/lang/Object; public static = make Shared; areturn
        class Face public interface
        method give()LShared; public abstract
        class p/Local public
        method local()V static = return
        """;
    static final String USER = """
        class Shared public
        class User public
        method field()V public static = getstatic Provider.value:LShared;; pop; return
        method call()V public static = aconst_null; invokestatic Provider.take(LShared;)V; return
        method face()V public static = aconst_null; invokeinterface Face.give()LShared;; pop; return
        method cast()V public static = invokestatic Provider.create()Ljava/lang/Object;; checkcast Shared; pop; return
        class Overrider public extends=Provider
        method give()LShared; public = aconst_null; areturn
        class Implementer public implements=Face
        method give()LShared; public = aconst_null; areturn
        class p/Neighbour public
        method run()V public static = invokestatic p/Local.local()V; return
        """;

    static Assembler user() {
        return new Assembler("user", new Assembler("provider", null, PROVIDER), USER);
    }

    static Assembler disagreeing() throws Exception {
        Assembler user = user();
        user.loadClass("Shared");
        user.getParent().loadClass("Shared");
        return user;
    }

    static void constraints() throws Exception {
        for (String method : List.of("field", "call", "face", "cast")) {
            attempt("both loaded, " + method, () -> disagreeing().call("User", method));
        }
        show("override", () -> Class.forName("Overrider", true, disagreeing()));
        show("implementation", () -> Class.forName("Implementer", true, disagreeing()));
        Assembler user = user();
        attempt("neither loaded", () -> user.call("User", "call"));
        show("  the first to load", () -> user.getParent().loadClass("Shared"));
        show("  the second", () -> user.loadClass("Shared"));
        attempt("a package is one loader's", () -> user().call("p.Neighbour", "run"));
    }

    static void definitions() {
        byte[] bytes = Assembler.assemble("class a/Thing public");
        Assembler loader = new Assembler("");
        show("wrong name", () -> loader.define("a.Other", bytes));
        show("no name", () -> loader.define(null, bytes));
        show("duplicate", () -> loader.define("a.Thing", bytes));
        show("found again", () -> Class.forName("[[La.Thing;", false, loader).getClassLoader() == loader);
        show("package", () -> loader.getDefinedPackages());
        show("truncated", () -> loader.define("Short", java.util.Arrays.copyOf(bytes, 20)));
        show("empty", () -> loader.define("Empty", new byte[0]));
        show("reserved", () -> loader.define("java.lang.Mine", Assembler.assemble("class java/lang/Mine")));
        show("reserved, unnamed", () -> loader.define(null, Assembler.assemble("class java/lang/Mine")));
        show("accents", () -> loader.define(null, Assembler.assemble("class caf\u00e9/\ud83d\ude00")).getName().chars().sum());
    }

    static void lookups() {
        for (String name : List.of("", "int", "[I", "[V", "[", "[L;", "[Ljava.lang.String;", "[Ljava.lang.String", "[Lno.Such;",
                "java/lang/String", "no.Such", "Ljava.lang.String;", "java.sql.Date", "[".repeat(256) + "I")) {
            show("forName " + name.length(), () -> Class.forName(name));
            show("  in the boot loader", () -> Class.forName(name, false, null));
        }
        show("loaders", () -> List.of(java.sql.Date.class.getClassLoader().getName(), ClassLoaders.class.getClassLoader().getName()));
        show("boot package", () -> String.class.getPackage() + " " + String.class.getPackage().isSealed());
        show("boot packages", () -> List.of(Package.getPackages()).contains(String.class.getPackage()));
    }

    static void oddParents() {
        String source = "class Main public\nmethod run()V public static = make Wanted; pop; return";
        List<String> asked = new ArrayList<>();
        for (String answer : List.of("null", "another class", "exception", "error")) {
            Assembler loader = new Assembler(source) {
                @Override
                protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
                    asked.add(name);
                    return switch (name.equals("Wanted") ? answer : "") {
                        case "null" -> null;
                        case "another class" -> String.class;
                        case "exception" -> throw new IllegalStateException("from the loader");
                        case "error" -> throw new LinkageError("from the loader");
                        default -> super.loadClass(name, resolve);
                    };
                }
            };
            attempt("the loader gives " + answer, () -> loader.call("Main", "run"));
            attempt("  again", () -> loader.call("Main", "run"));
            show("  forName", () -> Class.forName("Wanted", false, loader));
        }
        show("asked", () -> asked);
    }

    public static void main(String[] arguments) throws Exception {
        constraints();
        definitions();
        lookups();
        oddParents();
        Assembler shared = new Assembler(PROVIDER);
        show("racing threads", () -> IntStream.range(0, 64).parallel().mapToObj(unused -> {
            try {
                return Class.forName("Provider", true, shared);
            } catch (ClassNotFoundException missing) {
                throw new AssertionError(missing);
            }
        }).distinct().count());
    }
}
