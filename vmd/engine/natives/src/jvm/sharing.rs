//! Class data sharing, which this VM does not do. The class library asks regardless, and is told so.

use vmd_runtime::foreign::JObject;
use vmd_runtime::{Handle, Result, Thread, entry, java};

fn unsupported<T>(thread: &Thread) -> Result<T> {
    thread.throw(java::UNSUPPORTED_OPERATION, "vmd-java has no class data sharing")
}

entry! { exported:
    fn JVM_IsSharingEnabled(thread) -> bool {
        Ok(false)
    }

    fn JVM_IsCDSDumpingEnabled(thread) -> bool {
        Ok(false)
    }

    fn JVM_IsDumpingClassList(thread) -> bool {
        Ok(false)
    }

    /// With no archive, the class's fields stay null and it computes them itself.
    fn JVM_InitializeFromArchive(thread, _class: JObject) {
        Ok(())
    }

    // The rest are called only after one of the questions above was answered with yes.

    fn JVM_DefineArchivedModules(thread) {
        unsupported(thread)
    }

    fn JVM_DumpClassListToFile(thread) {
        unsupported(thread)
    }

    fn JVM_DumpDynamicArchive(thread) {
        unsupported(thread)
    }

    fn JVM_LogLambdaFormInvoker(thread) {
        unsupported(thread)
    }

    fn JVM_RegisterLambdaProxyClassForArchiving(thread) {
        unsupported(thread)
    }

    fn JVM_LookupLambdaProxyClassFromArchive(thread) -> Handle {
        unsupported(thread)
    }
}

/// Zero means that no archive is being made.
#[unsafe(no_mangle)]
extern "C" fn JVM_GetRandomSeedForDumping() -> i64 {
    0
}
