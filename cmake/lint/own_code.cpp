// A clang-tidy plugin that keeps the checks out of system headers. Without it they spend most of
// their time in there, on findings that are then dropped.

#include <clang-tidy/ClangTidyCheck.h>
#include <clang-tidy/ClangTidyModule.h>
#include <clang-tidy/ClangTidyModuleRegistry.h>

namespace {

using clang::ast_matchers::MatchFinder;

struct own_code : clang::tidy::ClangTidyCheck {
  using ClangTidyCheck::ClangTidyCheck;

  // The translation unit is matched before anything in it is visited.
  void registerMatchers(MatchFinder* finder) override {
    finder->addMatcher(clang::ast_matchers::translationUnitDecl(), this);
  }

  void check(const MatchFinder::MatchResult& found) override {
    std::vector<clang::Decl*> ours;
    // Only the libraries' headers are precompiled, so what is in those need not be loaded.
    for (clang::Decl* each : found.Context->getTranslationUnitDecl()->noload_decls())
      if (each->getLocation().isValid() &&
          !found.SourceManager->isInSystemHeader(each->getLocation()))
        ours.push_back(each);
    found.Context->setTraversalScope(ours);
  }
};

struct tutti_module : clang::tidy::ClangTidyModule {
  void addCheckFactories(clang::tidy::ClangTidyCheckFactories& factories) override {
    factories.registerCheck<own_code>("tutti-own-code");
  }
};

const clang::tidy::ClangTidyModuleRegistry::Add<tutti_module> registered{"tutti", "Tutti's checks"};

} // namespace
