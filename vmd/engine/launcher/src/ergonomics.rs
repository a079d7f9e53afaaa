//! Works out what the user left open, from the machine and the other options.

use vmd_heap::{CollectorKind, HeapConfig, HeapSettings};
use vmd_runtime::flags::{self, Origin, Typed};
use vmd_runtime::options::Options;

use crate::collector;
use crate::command_line::{Program, expand_wildcards};
use crate::error::{Error, Result};
use crate::jdk::{FEATURE_VERSION, Jdk};
use crate::machine::Machine;
use crate::vm_options::VmOptions;

/// Where distributions put JNI libraries. `LD_LIBRARY_PATH` goes before it.
const LIBRARY_PATH: &str = "/usr/java/packages/lib:/usr/lib/x86_64-linux-gnu/jni:/lib/x86_64-linux-gnu:\
                            /usr/lib/x86_64-linux-gnu:/usr/lib/jni:/lib:/usr/lib:/usr/lib64:/lib64";

/// `MinRAMPercentage` applies while its share stays below this.
const SMALL_HEAP: usize = 126 << 20;
const MIN_STACK_KILOBYTES: i64 = 136;
const DEFAULT_STACK_KILOBYTES: i64 = 1024;

/// Gives every flag its final value, and gathers the rest for the runtime.
pub fn settle(given: &VmOptions, jdk: &Jdk, program: Option<&Program>) -> Result<Options> {
    let machine = Machine::measure(flags::USE_CONTAINER_SUPPORT.get());
    let processors = match flags::ACTIVE_PROCESSOR_COUNT.get() {
        count @ 1.. => count as usize,
        _ => machine.processors,
    };
    let heap = heap_config(machine, collector::config(processors, machine.memory as usize)?);
    let settings = heap.resolve().map_err(|error| Error::Option(error.to_string()))?;
    settings.warnings.iter().for_each(|warning| crate::warn(warning));
    publish(&settings);
    restore_fixed_flags();
    match flags::THREAD_STACK_SIZE.get() {
        0 => flags::THREAD_STACK_SIZE.set(DEFAULT_STACK_KILOBYTES, Origin::Ergonomic),
        ..MIN_STACK_KILOBYTES => {
            let problem = "The Java thread stack size specified is too small";
            return Err(Error::Option(format!("{problem}. Specify at least {MIN_STACK_KILOBYTES}k")));
        }
        _ => {}
    }
    Ok(Options {
        java_home: jdk.home.clone(),
        properties: properties(given, jdk, program),
        vm_arguments: given.arguments.clone(),
        boot_class_path_append: given.boot_class_path_append.clone(),
        module_patches: given.module_patches.clone(),
        assertions: given.assertions.clone(),
        enable_preview: given.enable_preview,
        heap,
        processors,
    })
}

fn heap_config(machine: Machine, collector: HeapConfig) -> HeapConfig {
    // Each collector has defaults of its own.
    let count = |flag: &Typed<u64>| flag.explicit().map(|count| count as usize);
    let size = |flag: &Typed<usize>| Some(flag.get()).filter(|size| *size != 0);
    let memory = Some(flags::MAX_RAM.get()).filter(|size| *size != 0).unwrap_or(machine.memory);
    let share = |percentage: &Typed<f64>| (memory as f64 * percentage.get() / 100.0) as usize;
    let initial_size = size(&flags::INITIAL_HEAP_SIZE);
    // The heap applies the default percentages itself.
    let max_size = size(&flags::MAX_HEAP_SIZE).or_else(|| {
        let chosen = flags::MAX_RAM_PERCENTAGE.is_explicit() || flags::MIN_RAM_PERCENTAGE.is_explicit();
        let share = match share(&flags::MIN_RAM_PERCENTAGE) {
            small @ ..SMALL_HEAP => small,
            _ => share(&flags::MAX_RAM_PERCENTAGE).max(SMALL_HEAP),
        };
        chosen.then(|| share.max(initial_size.unwrap_or(0)))
    });
    let mut config = HeapConfig {
        physical_memory: Some(memory as usize),
        initial_size,
        max_size,
        new_size: size(&flags::NEW_SIZE),
        max_new_size: size(&flags::MAX_NEW_SIZE),
        new_ratio: count(&flags::NEW_RATIO),
        survivor_ratio: count(&flags::SURVIVOR_RATIO),
        min_heap_free_ratio: count(&flags::MIN_HEAP_FREE_RATIO),
        max_heap_free_ratio: count(&flags::MAX_HEAP_FREE_RATIO),
        max_tenuring_threshold: flags::MAX_TENURING_THRESHOLD.explicit().map(|age| age as u32),
        target_survivor_ratio: count(&flags::TARGET_SURVIVOR_RATIO),
        pretenure_size_threshold: size(&flags::PRETENURE_SIZE_THRESHOLD),
        use_tlab: Some(flags::USE_TLAB.get()),
        tlab_size: size(&flags::TLAB_SIZE),
        use_compressed_oops: flags::USE_COMPRESSED_OOPS.explicit(),
        use_transparent_huge_pages: flags::USE_TRANSPARENT_HUGE_PAGES.explicit(),
        always_pre_touch: flags::ALWAYS_PRE_TOUCH.get(),
        soft_ref_lru_policy_ms_per_mb: Some(flags::SOFT_REF_LRU_POLICY_MS_PER_MB.get().cast_unsigned()),
        verify_before_gc: flags::VERIFY_BEFORE_GC.get(),
        verify_after_gc: flags::VERIFY_AFTER_GC.get(),
        ..collector
    };
    if initial_size.is_none()
        && flags::INITIAL_RAM_PERCENTAGE.is_explicit()
        && let Ok(defaults) = config.resolve()
    {
        let largest = config.max_size.unwrap_or(defaults.max_size);
        config.initial_size = Some(share(&flags::INITIAL_RAM_PERCENTAGE).max(8 << 20).min(largest));
    }
    config
}

/// These describe the layout of objects, which has no other form here.
fn restore_fixed_flags() {
    let fixed: [&flags::Flag; 3] =
        [&flags::USE_COMPRESSED_CLASS_POINTERS, &flags::OBJECT_ALIGNMENT_IN_BYTES, &flags::COMPACT_STRINGS];
    for flag in fixed {
        let default = flag.default_value().to_string();
        if flag.value().to_string() != default {
            crate::warn(&format!("ignoring {}, which has no effect on this VM", flag.as_argument()));
            flag.parse_and_set(&default, Origin::Ergonomic).expect("a default is valid");
        }
    }
}

/// Makes the flags show what the heap chose.
fn publish(settings: &HeapSettings) {
    let origin = |flag: &flags::Flag| if flag.is_explicit() { flag.origin() } else { Origin::Ergonomic };
    for (flag, size) in [
        (&flags::INITIAL_HEAP_SIZE, settings.initial_size),
        (&flags::MAX_HEAP_SIZE, settings.max_size),
        (&flags::NEW_SIZE, settings.new_size),
        (&flags::MAX_NEW_SIZE, settings.max_new_size),
    ] {
        flag.set(size, origin(flag));
    }
    if flags::USE_TRANSPARENT_HUGE_PAGES.get() != settings.use_transparent_huge_pages {
        flags::USE_TRANSPARENT_HUGE_PAGES.set(settings.use_transparent_huge_pages, Origin::Ergonomic);
    }
    if flags::ALWAYS_PRE_TOUCH.get() && !settings.always_pre_touch {
        crate::warn("ignoring -XX:+AlwaysPreTouch, which needs Linux 5.14");
        flags::ALWAYS_PRE_TOUCH.set(false, Origin::Ergonomic);
    }
    if flags::USE_COMPRESSED_OOPS.explicit() == Some(true) && !settings.use_compressed_oops {
        crate::warn(match settings.collector {
            CollectorKind::Z => "-XX:+UseCompressedOops has no effect under ZGC",
            _ => "Max heap size too large for Compressed Oops",
        });
    }
    flags::USE_COMPRESSED_OOPS.set(settings.use_compressed_oops, origin(&flags::USE_COMPRESSED_OOPS));
    collector::publish(settings);
}

/// The VM's own system properties, overlaid with the user's.
fn properties(given: &VmOptions, jdk: &Jdk, program: Option<&Program>) -> Vec<(String, String)> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let home = jdk.home.to_string_lossy();
    let mode = match (flags::USE_COMPILER.get(), flags::USE_INTERPRETER.get()) {
        (false, _) => "interpreted mode",
        (true, true) => "mixed mode",
        (true, false) => "compiled mode",
    };
    let library_path = variable("LD_LIBRARY_PATH").map(|path| path + ":").unwrap_or_default() + LIBRARY_PATH;
    let mut all = VmOptions::default();
    for (key, value) in [
        ("java.home", &*home),
        ("java.class.path", &expand_wildcards(&variable("CLASSPATH").unwrap_or_default())),
        ("java.library.path", &library_path),
        ("sun.boot.library.path", &format!("{home}/lib")),
        ("sun.java.launcher", "SUN_STANDARD"),
        ("java.vm.name", "vmd 64-Bit Server VM"),
        ("java.vm.vendor", "vmd"),
        // Libraries read the Java version from its first number.
        ("java.vm.version", &format!("{}-vmd-{}", jdk.runtime_version, env!("CARGO_PKG_VERSION"))),
        ("java.vm.info", mode),
        ("java.vm.specification.name", "Java Virtual Machine Specification"),
        ("java.vm.specification.vendor", "Oracle Corporation"),
        ("java.vm.specification.version", FEATURE_VERSION),
        ("jdk.debug", "release"),
    ] {
        all.set_property(key, value);
    }
    if flags::USE_COMPILER.get() {
        all.set_property("sun.management.compiler", "vmd 64-Bit Cranelift Compiler");
    }
    if let Some(program) = program {
        let mut words = vec![program.name.as_str().into()];
        words.extend(program.arguments.iter().map(|argument| argument.to_string_lossy()));
        all.set_property("sun.java.command", &words.join(" "));
    }
    if let Ok(path) = std::env::join_paths(&given.boot_class_path_append)
        && !path.is_empty()
    {
        all.set_property("jdk.boot.class.path.append", &path.to_string_lossy());
    }
    given.properties.iter().for_each(|(key, value)| all.set_property(key, value));
    if let Some(size) = flags::MAX_DIRECT_MEMORY_SIZE.explicit() {
        all.set_property("sun.nio.MaxDirectMemorySize", &size.to_string());
    }
    if let Some(largest) = flags::AUTO_BOX_CACHE_MAX.explicit() {
        all.set_property("java.lang.Integer.IntegerCache.high", &largest.to_string());
    }
    all.properties
}
