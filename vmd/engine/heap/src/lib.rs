//! Object layout, spaces, allocation, barriers and collectors.
