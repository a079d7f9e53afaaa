//! The flag table. A flag belongs here only while something honours it; HotSpot's other flags are listed in the
//! launcher. After a change, `UPDATE_DOCS=1 cargo test -p vmd-runtime flags` rewrites `docs/flags.md`.

use super::{AtomicU64, Flag, Kind, Mutex, Origin, PhantomData, Typed, declare_flags};

const M: u64 = 1 << 20;

declare_flags! {
    // Heap sizes. The launcher replaces each 0 with what it works out.
    /// Largest size of the heap (`-Xmx`). By default a share of the memory; see `MaxRAMPercentage`.
    MAX_HEAP_SIZE: size_t MaxHeapSize = 0, product;
    /// Size of the heap at start-up (`-Xms`). By default a share of the memory; see `InitialRAMPercentage`.
    INITIAL_HEAP_SIZE: size_t InitialHeapSize = 0, product;
    /// Size of the young generation at start-up (`-Xmn`). By default it follows `NewRatio`.
    NEW_SIZE: size_t NewSize = 0, product;
    /// Largest size of the young generation (`-Xmn`). By default it follows `NewRatio`.
    MAX_NEW_SIZE: size_t MaxNewSize = 0, product;
    /// How many times larger the old generation is than the young one.
    NEW_RATIO: uintx NewRatio = 2, in 1..=1_000_000, product;
    /// How many times larger eden is than one survivor space.
    SURVIVOR_RATIO: uintx SurvivorRatio = 8, in 1..=1_000_000, product;
    /// The memory that the heap's default sizes are shares of. By default the machine's or the container's.
    MAX_RAM: uintx MaxRAM = 0, product;
    /// Default largest heap, as a percentage of the memory.
    MAX_RAM_PERCENTAGE: double MaxRAMPercentage = 25.0, in 0..=100, product;
    /// Default largest heap on a machine with little memory, as a percentage of it.
    MIN_RAM_PERCENTAGE: double MinRAMPercentage = 50.0, in 0..=100, product;
    /// Default initial heap, as a percentage of the memory.
    INITIAL_RAM_PERCENTAGE: double InitialRAMPercentage = 1.5625, in 0..=100, product;
    /// Respect the memory and processor limits of the process's control group.
    USE_CONTAINER_SUPPORT: bool UseContainerSupport = true, product;
    /// How many processors to assume; -1 counts them.
    ACTIVE_PROCESSOR_COUNT: int ActiveProcessorCount = -1, in -1..=1_000_000, product;
    /// Store references in 32 bits, if the heap is smaller than 32 GB.
    USE_COMPRESSED_OOPS: bool UseCompressedOops = true, product;
    /// Objects name their class in 32 bits. Fixed: libraries read it to work out the sizes of objects.
    USE_COMPRESSED_CLASS_POINTERS: bool UseCompressedClassPointers = true, product;
    /// Objects start at multiples of this. Fixed likewise.
    OBJECT_ALIGNMENT_IN_BYTES: intx ObjectAlignmentInBytes = 8, in 8..=256, product;
    /// Latin-1 strings take one byte for each character. Fixed likewise.
    COMPACT_STRINGS: bool CompactStrings = true, product;
    /// Ask the kernel to back the heap with huge pages. Off by default under ZGC.
    USE_TRANSPARENT_HUGE_PAGES: bool UseTransparentHugePages = true, product;
    /// Have the kernel back the heap as soon as it is committed, at start and on growth, and not at its first use.
    ALWAYS_PRE_TOUCH: bool AlwaysPreTouch = false, product;

    // Collection policy.
    /// Collect on one thread: copying in the young generation, mark-compact for the whole heap.
    USE_SERIAL_GC: bool UseSerialGC = false, product;
    /// Collect on several threads, and size the heap for throughput.
    USE_PARALLEL_GC: bool UseParallelGC = false, product;
    /// Parallel's full collections use several threads too. On with `UseParallelGC`, and enough to select it.
    USE_PARALLEL_OLD_GC: bool UseParallelOldGC = false, product;
    /// Like Serial, with young collections on several threads.
    USE_PAR_NEW_GC: bool UseParNewGC = false, product;
    /// CMS: collect the old generation while the program runs, and the young one as ParNew does.
    USE_CONC_MARK_SWEEP_GC: bool UseConcMarkSweepGC = false, product;
    /// G1: collect a few regions in each pause. The default from two processors and 1792 MB of memory; else Serial is.
    USE_G1_GC: bool UseG1GC = false, product;
    /// ZGC: mark and compact the whole heap while the program runs.
    USE_ZGC: bool UseZGC = false, product;
    /// How many threads share a collection. By default one for each processor up to 8, and 5/8 of the rest.
    PARALLEL_GC_THREADS: uintx ParallelGCThreads = 0, in 0..=4096, product;
    /// Grow the heap when a collection leaves less than this percentage free.
    MIN_HEAP_FREE_RATIO: uintx MinHeapFreeRatio = 40, in 0..=100, product + manageable;
    /// Shrink the heap when a collection leaves more than this percentage free.
    MAX_HEAP_FREE_RATIO: uintx MaxHeapFreeRatio = 70, in 0..=100, product + manageable;
    /// The most young collections that an object survives before it is promoted.
    MAX_TENURING_THRESHOLD: uintx MaxTenuringThreshold = 15, in 0..=16, product;
    /// Promote earlier when a survivor space is fuller than this percentage.
    TARGET_SURVIVOR_RATIO: uintx TargetSurvivorRatio = 50, in 0..=100, product;
    /// Allocate objects of at least this size in the old generation; 0 for no limit.
    PRETENURE_SIZE_THRESHOLD: size_t PretenureSizeThreshold = 0, product;
    /// Give each thread a buffer of its own to allocate from.
    USE_TLAB: bool UseTLAB = true, product;
    /// Size of those buffers; 0 adapts each to its thread.
    TLAB_SIZE: size_t TLABSize = 0, product;
    /// Compiled code marks a card only if it is not dirty yet, which helps when many processors write close together.
    USE_COND_CARD_MARK: bool UseCondCardMark = false, product;
    /// Make `System.gc()` do nothing.
    DISABLE_EXPLICIT_GC: bool DisableExplicitGC = false, product;
    /// Milliseconds that an unused soft reference lives for each free megabyte of heap.
    SOFT_REF_LRU_POLICY_MS_PER_MB: intx SoftRefLRUPolicyMSPerMB = 1000, in 0..=i64::MAX, product;

    // The Parallel collector.
    /// Resize the spaces after each collection, for `MaxGCPauseMillis` first and then for `GCTimeRatio`.
    USE_ADAPTIVE_SIZE_POLICY: bool UseAdaptiveSizePolicy = true, product;
    /// Shrink a generation whose pauses take longer than this on average. Under G1, the goal for each pause: 200.
    MAX_GC_PAUSE_MILLIS: uintx MaxGCPauseMillis = u64::MAX, product;
    /// Grow the heap until the program gets this many times as much time as the collector. Under G1, 12.
    GC_TIME_RATIO: uintx GCTimeRatio = 99, in 0..=4_294_967_295, product;
    /// Run a young collection before each full one that is asked for.
    SCAVENGE_BEFORE_FULL_GC: bool ScavengeBeforeFullGC = true, product;
    /// Throw `OutOfMemoryError` when five full collections in a row break both of the next two limits.
    USE_GC_OVERHEAD_LIMIT: bool UseGCOverheadLimit = true, product;
    /// The percentage of the time that collections may take.
    GC_TIME_LIMIT: uintx GCTimeLimit = 98, in 0..=100, product;
    /// The percentage of the heap that a full collection has to leave free.
    GC_HEAP_FREE_LIMIT: uintx GCHeapFreeLimit = 2, in 0..=100, product;

    // The CMS collector.
    /// Start a cycle when the old generation is fuller than this percentage; -1 derives it from `MinHeapFreeRatio`.
    CMS_INITIATING_OCCUPANCY_FRACTION: intx CMSInitiatingOccupancyFraction = -1, in -1..=100, product;
    /// Start cycles by that percentage alone, and not by predictions or the heap's growth.
    USE_CMS_INITIATING_OCCUPANCY_ONLY: bool UseCMSInitiatingOccupancyOnly = false, product;
    /// Milliseconds between looks at the occupancy, when no young collection prompts one.
    CMS_WAIT_DURATION: uintx CMSWaitDuration = 2000, in 1..=2_147_483_647, product + manageable;
    /// Start a cycle at the latest this many milliseconds after the last one started; -1 for no such limit.
    CMS_TRIGGER_INTERVAL: intx CMSTriggerInterval = -1, in -1..=2_147_483_647, product + manageable;
    /// Milliseconds between the passes over dirty cards while the remark waits.
    CMS_ABORTABLE_PRECLEAN_WAIT_MILLIS: uintx CMSAbortablePrecleanWaitMillis = 100, product + manageable;
    /// Milliseconds that the remark may wait for a young collection to empty eden.
    CMS_MAX_ABORTABLE_PRECLEAN_TIME: uintx CMSMaxAbortablePrecleanTime = 5000, product;
    /// Run a young collection before each remark, instead of waiting for one.
    CMS_SCAVENGE_BEFORE_REMARK: bool CMSScavengeBeforeRemark = false, product;
    /// Unload classes in concurrent cycles, and not only in full collections.
    CMS_CLASS_UNLOADING_ENABLED: bool CMSClassUnloadingEnabled = true, product;
    /// Compact when the old generation runs out. When off, it is compacted only if a sweep does not make room.
    USE_CMS_COMPACT_AT_FULL_COLLECTION: bool UseCMSCompactAtFullCollection = true, product;
    /// How many full collections in a row may just sweep before one compacts.
    CMS_FULL_GCS_BEFORE_COMPACTION: uintx CMSFullGCsBeforeCompaction = 0, product;

    // The G1 collector.
    /// Size of a region: a power of two from 1 MB to 32 MB. By default 1/2048 of the largest heap.
    G1_HEAP_REGION_SIZE: size_t G1HeapRegionSize = 0, in 0..=33_554_432, product;
    /// Start a cycle when old and humongous regions take more than this percentage of the heap.
    INITIATING_HEAP_OCCUPANCY_PERCENT: uintx InitiatingHeapOccupancyPercent = 45, in 0..=100, product;
    /// After three cycles, derive that threshold from their length and the rate of promotion.
    G1_USE_ADAPTIVE_IHOP: bool G1UseAdaptiveIHOP = true, product;
    /// The percentage of the heap that eden leaves free for survivors.
    G1_RESERVE_PERCENT: uintx G1ReservePercent = 10, in 0..=50, product;
    /// How many threads mark beside the program. By default a quarter of `ParallelGCThreads`.
    CONC_GC_THREADS: uintx ConcGCThreads = 0, in 0..=4096, product;
    /// Under G1 and CMS, `System.gc()` waits for a cycle instead of running a full collection.
    EXPLICIT_GC_INVOKES_CONCURRENT: bool ExplicitGCInvokesConcurrent = false, product;
    /// Start a cycle after this many milliseconds without a collection; 0 for never.
    G1_PERIODIC_GC_INTERVAL: uintx G1PeriodicGCInterval = 0, product + manageable;

    // ZGC.
    /// Time the cycles so that the heap stays within this size; it grows further rather than stall. By default `-Xmx`.
    SOFT_MAX_HEAP_SIZE: size_t SoftMaxHeapSize = 0, product + manageable;
    /// Start cycles early enough for this many times the present allocation rate.
    Z_ALLOCATION_SPIKE_TOLERANCE: double ZAllocationSpikeTolerance = 2.0, in 0..=1000, product;
    /// Empty the pages that have more than this percentage of garbage.
    Z_FRAGMENTATION_LIMIT: double ZFragmentationLimit = 25.0, in 0..=100, product;
    /// Most seconds between cycles; 0 for no limit.
    Z_COLLECTION_INTERVAL: double ZCollectionInterval = 0.0, in 0..=1_000_000_000, product;
    /// Also collect long before memory runs short, when that takes at most 2% of the time.
    Z_PROACTIVE: bool ZProactive = true, product;
    /// Return free memory to the system, down to `-Xms`.
    Z_UNCOMMIT: bool ZUncommit = true, product;
    /// Seconds for which memory has to be free before that.
    Z_UNCOMMIT_DELAY: uintx ZUncommitDelay = 300, product;

    // Memory outside the heap.
    /// Size of a Java thread's stack in kilobytes (`-Xss`).
    THREAD_STACK_SIZE: intx ThreadStackSize = 1024, in 0..=1_048_576, product;
    /// Amount of class metadata that first triggers a collection.
    METASPACE_SIZE: size_t MetaspaceSize = 21 * M, product;
    /// Most memory that class metadata may take.
    MAX_METASPACE_SIZE: size_t MaxMetaspaceSize = u64::MAX, product;
    /// Unload the classes of unreachable loaders (off with `-Xnoclassgc`).
    CLASS_UNLOADING: bool ClassUnloading = true, product;
    /// Most memory that direct buffers may take. By default as much as the heap.
    MAX_DIRECT_MEMORY_SIZE: uintx MaxDirectMemorySize = 0, product;

    // The compiler.
    /// Compile hot methods (off with `-Xint`).
    USE_COMPILER: bool UseCompiler = true, product;
    /// Interpret methods until they are hot. When off (`-Xcomp`), each is compiled before its first call.
    USE_INTERPRETER: bool UseInterpreter = true, product;
    /// How many calls make a method hot. Eight iterations of its loops count as one.
    COMPILE_THRESHOLD: intx CompileThreshold = 1000, in 0..=1_000_000_000, product;
    /// Go on interpreting while a method is compiled (off with `-Xbatch`).
    BACKGROUND_COMPILATION: bool BackgroundCompilation = true, product;
    /// Move a running loop into compiled code.
    USE_ON_STACK_REPLACEMENT: bool UseOnStackReplacement = true, product;
    /// Most memory that compiled code may take.
    RESERVED_CODE_CACHE_SIZE: uintx ReservedCodeCacheSize = 240 * M, in 65_536..=2_147_483_648, product;
    /// Print a line for each compilation.
    PRINT_COMPILATION: bool PrintCompilation = false, product;
    /// Find the objects that never leave a compiled method.
    DO_ESCAPE_ANALYSIS: bool DoEscapeAnalysis = true, product;
    /// Keep the fields of such objects in registers, and neither allocate nor lock them.
    ELIMINATE_ALLOCATIONS: bool EliminateAllocations = true, product;
    /// Print each compilation's optimised graph.
    PRINT_IDEAL: bool PrintIdeal = false, product;
    /// Name all compiled code in `/tmp/perf-PID.map`, for Linux's `perf`.
    DUMP_PERF_MAP_AT_EXIT: bool DumpPerfMapAtExit = false, product;

    // Classes and exceptions.
    /// Verify the classes of every loader but the boot loader (off with `-Xverify:none`).
    BYTECODE_VERIFICATION_REMOTE: bool BytecodeVerificationRemote = true, product;
    /// Verify the boot loader's classes too (`-Xverify:all`).
    BYTECODE_VERIFICATION_LOCAL: bool BytecodeVerificationLocal = false, product;
    /// Most frames in an exception's stack trace; 0 for all.
    MAX_JAVA_STACK_TRACE_DEPTH: intx MaxJavaStackTraceDepth = 1024, in 0..=1_073_741_823, product;
    /// The largest number whose `Integer` is cached, so that boxing it twice gives one object.
    AUTO_BOX_CACHE_MAX: intx AutoBoxCacheMax = 127, in 0..=2_147_483_647, product;
    /// Say what was null in the message of a `NullPointerException`.
    SHOW_CODE_DETAILS_IN_EXCEPTION_MESSAGES: bool ShowCodeDetailsInExceptionMessages = true, product + manageable;

    // Tools.
    /// Leave SIGQUIT, SIGTERM, SIGINT and SIGHUP alone (`-Xrs`).
    REDUCE_SIGNAL_USAGE: bool ReduceSignalUsage = false, product;
    /// Keep the counters that `jps` and `jstat` read.
    USE_PERF_DATA: bool UsePerfData = true, product;
    /// Publish no counter file.
    PERF_DISABLE_SHARED_MEM: bool PerfDisableSharedMem = false, product;
    /// Refuse `jstack`, `jmap`, `jinfo` and `jcmd`.
    DISABLE_ATTACH_MECHANISM: bool DisableAttachMechanism = false, product;
    /// Let tools load Java agents into the running VM.
    ENABLE_DYNAMIC_AGENT_LOADING: bool EnableDynamicAgentLoading = true, product;
    /// Open the attach socket at start-up instead of on the first request.
    START_ATTACH_LISTENER: bool StartAttachListener = false, product;
    /// Add a class histogram to the thread dump that SIGQUIT prints.
    PRINT_CLASS_HISTOGRAM: bool PrintClassHistogram = false, product + manageable;
    /// Add the owned `java.util.concurrent` locks to the thread dump that SIGQUIT prints.
    PRINT_CONCURRENT_LOCKS: bool PrintConcurrentLocks = false, product + manageable;
    /// Print every flag at start-up.
    PRINT_FLAGS_FINAL: bool PrintFlagsFinal = false, product;
    /// Print the flags that differ from the table's defaults at start-up.
    PRINT_COMMAND_LINE_FLAGS: bool PrintCommandLineFlags = false, product;
    /// Warn about an unknown option instead of refusing to start.
    IGNORE_UNRECOGNIZED_VM_OPTIONS: bool IgnoreUnrecognizedVMOptions = false, product;
    /// Where to write the report of a crash; `%p` stands for the pid. By default `hs_err_pid%p.log`.
    ERROR_FILE: ccstr ErrorFile = "", product;
    /// Shell commands to run after the report of a crash, while the process still exists; `%p` stands for the pid.
    ON_ERROR: ccstr OnError = "", product;

    // Running out of memory, and heap dumps.
    /// Dump the heap at the first `OutOfMemoryError`.
    HEAP_DUMP_ON_OUT_OF_MEMORY_ERROR: bool HeapDumpOnOutOfMemoryError = false, product + manageable;
    /// Dump the heap before each full collection.
    HEAP_DUMP_BEFORE_FULL_GC: bool HeapDumpBeforeFullGC = false, product + manageable;
    /// Dump the heap after each full collection.
    HEAP_DUMP_AFTER_FULL_GC: bool HeapDumpAfterFullGC = false, product + manageable;
    /// File or directory for those dumps. By default `java_pid<pid>.hprof` in the working directory.
    HEAP_DUMP_PATH: ccstr HeapDumpPath = "", product + manageable;
    /// Compress those dumps with gzip at this level; 0 for none.
    HEAP_DUMP_GZIP_LEVEL: intx HeapDumpGzipLevel = 0, in 0..=9, product + manageable;
    /// Write a dump from a forked copy of the process, so that the program need not wait. HotSpot has no such flag.
    DUMP_HEAP_FROM_SNAPSHOT: bool DumpHeapFromSnapshot = true, product + manageable;
    /// Exit with status 3 at the first `OutOfMemoryError`.
    EXIT_ON_OUT_OF_MEMORY_ERROR: bool ExitOnOutOfMemoryError = false, product;
    /// Write a crash report and dump core at the first `OutOfMemoryError`.
    CRASH_ON_OUT_OF_MEMORY_ERROR: bool CrashOnOutOfMemoryError = false, product;
    /// Shell commands to run at the first `OutOfMemoryError`; `%p` stands for the pid.
    ON_OUT_OF_MEMORY_ERROR: ccstr OnOutOfMemoryError = "", product;

    // The GC log in JDK 8's format.
    /// Log a line for each collection (`-verbose:gc`).
    PRINT_GC: bool PrintGC = false, product + manageable;
    /// Log each generation's sizes and the processor time too.
    PRINT_GC_DETAILS: bool PrintGCDetails = false, product + manageable;
    /// Start each entry with the date and time.
    PRINT_GC_DATE_STAMPS: bool PrintGCDateStamps = false, product + manageable;
    /// Start each entry with the seconds since start-up.
    PRINT_GC_TIME_STAMPS: bool PrintGCTimeStamps = false, product + manageable;
    /// Start each entry with the collection's number.
    PRINT_GC_ID: bool PrintGCID = false, product + manageable;
    /// Say what caused each collection.
    PRINT_GC_CAUSE: bool PrintGCCause = true, product;
    /// Log the ages of the survivors of each young collection.
    PRINT_TENURING_DISTRIBUTION: bool PrintTenuringDistribution = false, product;
    /// Log how long each safepoint stopped the program.
    PRINT_GC_APPLICATION_STOPPED_TIME: bool PrintGCApplicationStoppedTime = false, product;
    /// Log a class histogram before each full collection.
    PRINT_CLASS_HISTOGRAM_BEFORE_FULL_GC: bool PrintClassHistogramBeforeFullGC = false, product + manageable;
    /// Log a class histogram after each full collection.
    PRINT_CLASS_HISTOGRAM_AFTER_FULL_GC: bool PrintClassHistogramAfterFullGC = false, product + manageable;
    /// Rotate the file of `-Xloggc`.
    USE_GC_LOG_FILE_ROTATION: bool UseGCLogFileRotation = false, product;
    /// How many files that rotation keeps.
    NUMBER_OF_GC_LOG_FILES: uintx NumberOfGCLogFiles = 0, in 0..=1000, product;
    /// The size at which that rotation starts a new file.
    GC_LOG_FILE_SIZE: uintx GCLogFileSize = 8192, product;

    // Self-checks. They are slow, and must never change what a program prints.
    /// Check the whole heap before each collection.
    VERIFY_BEFORE_GC: bool VerifyBeforeGC = false, product;
    /// Check the whole heap after each collection.
    VERIFY_AFTER_GC: bool VerifyAfterGC = false, product;
    /// Force a collection at every Nth allocation; 0 for never. HotSpot has no such flag.
    COLLECT_EVERY_NTH_ALLOCATION: uintx CollectEveryNthAllocation = 0, product;
    /// Leave compiled code for the interpreter at every chance.
    DEOPTIMIZE_A_LOT: bool DeoptimizeALot = false, product;
}
