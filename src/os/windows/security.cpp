#include "os/windows/security.hpp"

#include <aclapi.h>
#include <sddl.h>

#include <algorithm>
#include <array>

#include "base/once.hpp"

namespace kpk {
namespace {

// SYSTEM, the administrators, the owner in two forms, and the installer, which owns Program Files.
constexpr auto kTrustedAccounts =
    std::to_array<std::string_view>({"S-1-5-18", "S-1-5-32-544", "S-1-3-0", "S-1-3-4",
                                     "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464"});
// Everyone, authenticated users, interactive users and users.
constexpr auto kAllUsers = std::to_array<std::string_view>({"S-1-1-0", "S-1-5-11", "S-1-5-4", "S-1-5-32-545"});

constexpr ACCESS_MASK kWriting =
    FILE_ADD_FILE | FILE_ADD_SUBDIRECTORY | FILE_DELETE_CHILD | WRITE_DAC | WRITE_OWNER | GENERIC_WRITE | GENERIC_ALL;

std::string text_of(PSID account) {
  wchar_t* text = nullptr;
  if (ConvertSidToStringSidW(account, &text) == 0) return "";
  return narrow(LocalMemory<wchar_t>(text).get());
}

const std::string& own_account() {
  return make_once([] {
    HANDLE opened = nullptr;
    OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &opened);
    const Handle token(opened);
    struct {
      TOKEN_USER user;
      std::array<char, SECURITY_MAX_SID_SIZE> room;
    } found{};
    DWORD size = 0;
    if (GetTokenInformation(token.get(), TokenUser, &found, sizeof found, &size) == 0)
      fail_system("identify", "the user");
    return text_of(found.user.User.Sid);
  });
}

bool is_trusted(const std::string& account) {
  return account == own_account() || std::ranges::count(kTrustedAccounts, account) > 0;
}

}  // namespace

SECURITY_ATTRIBUTES* attributes_for(Access access) {
  if (access != Access::kPrivate) return nullptr;
  const SECURITY_ATTRIBUTES& attributes = make_once([] {
    // Nothing is inherited from above. All below inherits full access for this user, SYSTEM and the administrators.
    const std::wstring list = widen(cat("D:P(A;OICI;FA;;;", own_account(), ")(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)"));
    SECURITY_ATTRIBUTES made{.nLength = sizeof made};
    if (ConvertStringSecurityDescriptorToSecurityDescriptorW(list.c_str(), SDDL_REVISION_1, &made.lpSecurityDescriptor,
                                                             nullptr) == 0)
      fail_system("make", "an access list");
    return made;
  });
  return const_cast<SECURITY_ATTRIBUTES*>(&attributes);
}

void read_permissions(HANDLE file, FileStatus& status) {
  PSID owner = nullptr;
  ACL* list = nullptr;
  PSECURITY_DESCRIPTOR descriptor = nullptr;
  const DWORD result = GetSecurityInfo(file, SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
                                       &owner, nullptr, &list, nullptr, &descriptor);
  const LocalMemory<void> memory(descriptor);
  // No list means that everyone may do anything.
  if (result != ERROR_SUCCESS || list == nullptr) {
    status.others_can_write = status.everyone_can_write = true;
    return;
  }
  status.has_foreign_owner = owner == nullptr || !is_trusted(text_of(owner));
  // Entries that deny are passed over, which errs towards distrust.
  for (DWORD i = 0; i < list->AceCount; ++i) {
    ACCESS_ALLOWED_ACE* entry = nullptr;
    if (GetAce(list, i, reinterpret_cast<void**>(&entry)) == 0) continue;
    if (entry->Header.AceType != ACCESS_ALLOWED_ACE_TYPE || (entry->Mask & kWriting) == 0) continue;
    const std::string account = text_of(&entry->SidStart);
    if (!is_trusted(account) && (owner == nullptr || account != text_of(owner))) status.others_can_write = true;
    if (std::ranges::count(kAllUsers, account) > 0) status.everyone_can_write = true;
  }
}

}  // namespace kpk
