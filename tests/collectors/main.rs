//! The collectors as a user sees them: chosen and tuned by flags, and judged by the logs, counters and beans.

mod choosing;
mod cms;
mod g1;
mod generations;
mod parallel;
mod script;
mod z;
