import static net.bytebuddy.matcher.ElementMatchers.isConstructor;
import static net.bytebuddy.matcher.ElementMatchers.named;
import static net.bytebuddy.matcher.ElementMatchers.namedOneOf;
import static net.bytebuddy.matcher.ElementMatchers.none;

import java.lang.instrument.Instrumentation;
import java.util.Arrays;
import net.bytebuddy.agent.builder.AgentBuilder;
import net.bytebuddy.agent.builder.ResettableClassFileTransformer;
import net.bytebuddy.asm.Advice;

/** Weaves advice into the program's classes and into one of the JDK's, as a monitoring agent does. */
public class BuddyAgent {
    private static Instrumentation instrumentation;
    private static ResettableClassFileTransformer installed;

    public static class Logging {
        @Advice.OnMethodEnter
        static void enter(@Advice.Origin("#t.#m") String method, @Advice.AllArguments Object[] arguments) {
            System.out.println("> " + method + Arrays.toString(arguments));
        }

        @Advice.OnMethodExit(onThrowable = Throwable.class)
        static void exit(@Advice.Origin("#m") String method, @Advice.Thrown Throwable thrown) {
            System.out.println("< " + method + (thrown == null ? "" : " threw " + thrown.getMessage()));
        }
    }

    public static class Constructing {
        @Advice.OnMethodExit
        static void exit(@Advice.Origin("#t") String type) {
            System.out.println("made a " + type);
        }
    }

    public static class Doubling {
        @Advice.OnMethodExit
        static void exit(@Advice.Return(readOnly = false) int result) {
            result *= 2;
        }
    }

    public static void premain(String options, Instrumentation given) {
        System.out.println("premain " + options);
        install(given);
    }

    public static void agentmain(String options, Instrumentation given) {
        System.out.println("agentmain " + options);
        install(given);
    }

    private static void install(Instrumentation given) {
        instrumentation = given;
        installed = new AgentBuilder.Default()
                .disableClassFormatChanges()
                .with(AgentBuilder.RedefinitionStrategy.RETRANSFORMATION)
                .with(AgentBuilder.RedefinitionStrategy.Listener.ErrorEscalating.FAIL_FAST)
                .with(new AgentBuilder.Listener.WithErrorsOnly(AgentBuilder.Listener.StreamWriting.toSystemOut()))
                .with(AgentBuilder.DescriptionStrategy.Default.HYBRID)
                .ignore(none())
                .type(namedOneOf("Bank$Account", "Bank$Audited", "Bank$Latecomer", "java.util.Stack"))
                .transform((builder, type, loader, module, domain) -> builder
                        .visit(Advice.to(Logging.class).on(namedOneOf("withdraw", "audit", "greet", "search")))
                        .visit(Advice.to(Constructing.class).on(isConstructor().and(method -> loader != null)))
                        .visit(Advice.to(Doubling.class).on(named("fee"))))
                .installOn(given);
    }

    static void remove() {
        System.out.println("removed: " + installed.reset(instrumentation, AgentBuilder.RedefinitionStrategy.RETRANSFORMATION));
    }
}
