---
# Restarts a service on one host at a time. A host that fails halts the roll.
# It takes the role's variables, `service_start` (a list of arguments) and `service_port`.
- name: Restart the service, one host at a time
  hosts: service
  gather_facts: false
  serial: 1
  any_errors_fatal: true
  pre_tasks:
    - name: Check, before the stop, that the service can be started again
      ansible.builtin.assert:
        that:
          - service_start is defined and service_start is not string and service_start | length > 0
          - service_port is defined and service_port | int > 0
        fail_msg: Set service_start to a list of arguments, and service_port to a number.
        quiet: true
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
