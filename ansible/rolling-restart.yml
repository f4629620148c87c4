---
# Restarts a service on one host at a time. A host that fails halts the roll.
# It takes the role's variables, `service_start` (a list of arguments) and `service_port`.
- name: Restart the service, one host at a time
  hosts: service
  gather_facts: false
  serial: 1
  any_errors_fatal: true
  roles:
    - gracestop
  tasks:
    - name: Start it
      ansible.builtin.command:
        argv: "{{ service_start }}"
      changed_when: true

    - name: Wait until it serves
      ansible.builtin.wait_for:
        port: "{{ service_port }}"
        timeout: 120
