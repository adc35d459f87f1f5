/// glibc's allocator grows a second thread's heap a page at a time, which is much of a short run.
#[cfg(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"))]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cargo_mca::run(std::env::args_os()).into()
}
