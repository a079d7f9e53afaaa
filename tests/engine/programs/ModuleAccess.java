import static support.Cases.attempt;
import static support.Cases.show;

import java.lang.module.Configuration;
import java.lang.module.ModuleDescriptor;
import java.lang.module.ModuleFinder;
import java.lang.module.ModuleReader;
import java.lang.module.ModuleReference;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import support.Assembler;

/** Readability and exports, as the VM enforces them on bytecode. */
public class ModuleAccess {
    static final String CLASSES = """
        class api/Api public
        method fail()V public static = make java/lang/Error; athrow
        class inner/Inner public
        class friends/Friend public
        class free/Free public
        """ + user("app/Main") + user("app/Later") + user("other/Main") + user("Outsider");

    static String user(String name) {
        StringBuilder source = new StringBuilder("class " + name + " public\n");
        for (String target : List.of("api/Api", "inner/Inner", "friends/Friend", "free/Free")) {
            source.append("method " + target.split("/")[0] + "()V public static = make " + target + "; pop; return\n");
        }
        return source.toString();
    }

    static ModuleLayer.Controller define(ClassLoader loader, ModuleDescriptor... descriptors) {
        Map<String, ModuleReference> references = new HashMap<>();
        for (ModuleDescriptor descriptor : descriptors) {
            references.put(descriptor.name(), new ModuleReference(descriptor, null) {
                @Override
                public ModuleReader open() {
                    throw new UnsupportedOperationException();
                }
            });
        }
        ModuleFinder finder = new ModuleFinder() {
            public Optional<ModuleReference> find(String name) {
                return Optional.ofNullable(references.get(name));
            }

            public Set<ModuleReference> findAll() {
                return Set.copyOf(references.values());
            }
        };
        Configuration resolved = ModuleLayer.boot().configuration().resolve(finder, ModuleFinder.of(), references.keySet());
        return ModuleLayer.defineModules(resolved, List.of(ModuleLayer.boot()), name -> loader);
    }

    static void tryAll(Assembler loader, String user) {
        for (String target : List.of("api", "inner", "friends", "free")) {
            attempt(user + " uses " + target, () -> loader.call(user, target));
        }
    }

    public static void main(String[] arguments) throws Throwable {
        Assembler loader = new Assembler(CLASSES);
        ModuleDescriptor library = ModuleDescriptor.newModule("library").version("1.2").exports("api")
            .exports("friends", Set.of("app")).packages(Set.of("inner")).build();
        ModuleLayer.Controller controller = define(loader, library,
            ModuleDescriptor.newModule("app").requires("library").exports("app").build(),
            ModuleDescriptor.newModule("other").exports("other").build());
        for (String user : List.of("app.Main", "other.Main", "Outsider")) {
            tryAll(loader, user);
        }
        Module app = controller.layer().findModule("app").get();
        controller.addExports(controller.layer().findModule("library").get(), "inner", app);
        controller.addReads(app, loader.getUnnamedModule());
        tryAll(loader, "app.Later");
        tryAll(loader, "app.Main");

        try {
            loader.call("api.Api", "fail");
        } catch (Error error) {
            System.out.println(error.getStackTrace()[0]);
        }
        show("cast", () -> (String) loader.loadClass("api.Api").getConstructor().newInstance());
        show("modules", () -> List.of(int[].class.getModule(), Object.class.getModule(), void.class.getModule(),
            java.sql.Date[].class.getModule(), loader.loadClass("api.Api").getModule()));
        attempt("defined twice", () -> define(loader, ModuleDescriptor.newModule("library").build()));
        attempt("package taken", () -> define(loader, ModuleDescriptor.newModule("second").exports("api").build()));
        attempt("package in use", () -> define(loader, ModuleDescriptor.newModule("third").exports("free").build()));
        attempt("deep reflection", () -> String.class.getDeclaredField("value").setAccessible(true));
    }
}
