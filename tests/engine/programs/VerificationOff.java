// flags: -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote
import support.Assembler;
import support.Cases;

/** A class that the verifier would refuse, though it does no harm, runs. */
public class VerificationOff {
    public static void main(String[] arguments) {
        Assembler loader = new Assembler("""
            class Unchecked public
            method withoutStackMap()I public static = iconst_0; ifeq zero; iconst_1; ireturn; zero:; iconst_2; ireturn
            method withWrongType()Ljava/lang/Number; public static = ldc text; areturn
            """);
        Cases.show("no stack map", () -> loader.call("Unchecked", "withoutStackMap"));
        Cases.show("wrong type", () -> loader.call("Unchecked", "withWrongType"));
    }
}
